"""enqlab on the hosts, used as the manual says."""

import json
import select
import subprocess
from functools import partial
from typing import Any

from . import manual
from .checks import PATIENCE_S, require, same
from .hosts import SHARED, Network, run, write

Json = dict[str, Any]
USER, UID = "labadm", "2900"
PROFILES = "/home/my-system"


class Machine:
    """A host, and its lab."""

    def __init__(self, network: Network, name: str, lab: str = "/home/lab") -> None:
        self.host, self.name, self.lab = network.boot(name), name, lab
        self.host.run("useradd", "--uid", UID, "--user-group", "--home-dir", "/usr/sap/LAB/home", USER)
        traces = f"ps -e f; cd {lab}/usr/sap/LAB && grep -v 'is ready' */work/dev_* | sort -t: -k2 | tail -n 40"
        network.evidence.append((name, partial(self.host.run, "sh", "-c", traces, status=None)))

    def command(self, line: str, before: tuple[str, ...] = ()) -> list[str]:
        return self.host.command(*before, "enqlab", "--lab", self.lab, "--json", *line.split(), user=USER)

    def ask(self, line: str, status: int = 0, before: tuple[str, ...] = ()) -> Json:
        answer: Json = json.loads(run(*self.command(line, before), status=status).stdout)
        return answer

    def rows(self, line: str, *fields: str) -> list[Any]:
        """Each row's field, or a tuple of several. All instances must have answered."""
        answer = self.ask(line)
        require(not answer.get("partial"), f"all instances answer `{line}` on {self.name}", answer)
        return [row[fields[0]] if len(fields) == 1 else tuple(row[name] for name in fields) for row in answer["rows"]]

    def up(self) -> None:
        self.ask(f"up {PROFILES} --host {self.name}")

    def log(self) -> str:
        return self.host.run("enqlab", "--lab", self.lab, "log", "--last", "60", status=None)


def distribute(landscape: str, machines: list[Machine], parameters: dict[str, str]) -> None:
    """Makes the profiles and the secret on the first machine, and copies them to the others."""
    first = machines[0]
    first.ask(f"init {landscape} {PROFILES}")
    default = first.host.path(f"{PROFILES}/DEFAULT.PFL")
    kept = [line for line in default.read_text().splitlines() if line.partition(" =")[0] not in parameters]
    default.write_text("\n".join([*kept, *(f"{name} = {value}" for name, value in parameters.items()), ""]))
    write(first.host.path(f"{PROFILES}/hosts"), manual.file("hosts"))
    for name, text in manual.PROGRAMS.items():
        write(first.host.path(f"{PROFILES}/programs/{name}"), text)
    first.ask(f"cluster secret {PROFILES}")
    first.host.run("cp", "-a", PROFILES, "/srv/copy")
    for machine in machines[1:]:
        machine.host.run("cp", "-a", "/srv/copy", PROFILES)
    run("rm", "-r", str(SHARED / "copy"))


class FrontEnd:
    """An `enqlab run -` that stays open, with one session."""

    def __init__(self, machine: Machine, user: str, on: str) -> None:
        self.user, pipe = user, subprocess.PIPE
        self.process = subprocess.Popen(machine.command("run -"), stdin=pipe, stdout=pipe, text=True, bufsize=1)
        same(self.line(f"logon {user} on {on}")["result"], "ok", f"{user}'s logon")

    def line(self, line: str) -> Json:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(line + "\n")
        require(select.select([self.process.stdout], [], [], PATIENCE_S)[0], f"`{line}` is answered")
        text = self.process.stdout.readline()
        require(text, f"the front end outlives `{line}`")
        answer: Json = json.loads(text)
        return answer

    def say(self, step: str, expected: str | None = "ok") -> Json:
        answer = self.line(f"{self.user}: {step}")
        require(expected in (None, answer["result"]), f"{self.user}'s `{step}` gives {expected}", answer)
        return answer


def check_views(machine: Machine, applications: list[str], roles: list[str]) -> None:
    """The operator's commands reach all instances from this machine. `roles` is a remote lock's way."""
    same(set(machine.rows("instances", "state")), {"running"}, f"the instances, seen from {machine.name}")
    same(sorted(set(machine.rows("processes", "instance"))), sorted(applications), "those with work processes")
    require(set(applications) <= set(machine.rows("log", "instance")), "the log has each instance's start")
    require(machine.ask("locks stats")["entries_max"] > 0, "the table's size is known")
    same(machine.rows("users", "user").count("ALICE"), 1, "alice's sessions")
    same(
        sorted(machine.rows("bench --pairs 20", "instance", "pairs")), [(a, 20) for a in sorted(applications)], "bench"
    )
    for instance in "D01", "D02":
        trace = machine.ask(f"trace --on {instance}")
        same([hop["role"] for hop in trace["hops"]], roles, f"the way from {instance}")
        times = [hop["at_ns"] for hop in trace["hops"]]
        # The clocks are at least 40 s apart. A hop that had been cut to fit would take no time.
        require(times == sorted(set(times)) and times[-1] < 30e9, "each hop takes a little time", trace)
