"""Hosts made of namespaces, on one bridge. Each has its own processes, addresses, files and monotonic clock."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from . import manual
from .checks import PATIENCE_S, Failed, require

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Lies over each host's /usr and /etc.
IMAGE = Path("/run/image")
# Each host's /srv.
SHARED = Path("/run/srv")


def run(*command: str, status: int | None = 0, stdin: str = "") -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    except subprocess.TimeoutExpired as error:
        raise Failed(f"`{' '.join(command)}` does not end") from error
    if status is not None and done.returncode != status:
        raise Failed(f"`{' '.join(command)}` exits with {done.returncode}, not {status}\n{done.stdout}{done.stderr}")
    return done


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


class Host:
    def __init__(self, name: str, clock_ahead_s: int) -> None:
        self.name, self.address, self.is_on = name, manual.address(name), True
        namespaces = ["--mount", "--uts", "--ipc", "--net", "--pid", "--time", f"--monotonic={clock_ahead_s}"]
        boot = ["unshare", *namespaces, "--fork", "--kill-child", "bash", "-c", manual.BOOT, "boot", name]
        self.unshare = subprocess.Popen(boot, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert self.unshare.stdout
        pid = self.unshare.stdout.readline()
        require(pid.strip().isdigit(), f"{name} boots:", pid)
        self.init = int(pid)
        run("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", str(self.init))
        run("ip", "link", "set", "dev", name, "master", "bridge0", "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        self.run("ip", "link", "set", "dev", "eth0", "up")

    def command(self, *command: str, user: str = "root") -> list[str]:
        require(self.is_on, f"{self.name} is on")
        become = [] if user == "root" else ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        environment = ["env", "-i", f"PATH={PATH}", "LANG=C.UTF-8", "HOME=/tmp", f"USER={user}"]
        return ["nsenter", f"--target={self.init}", "--all", *become, *environment, *command]

    def run(self, *command: str, user: str = "root", status: int | None = 0, stdin: str = "") -> str:
        return run(*self.command(*command, user=user), status=status, stdin=stdin).stdout

    def start(self, *command: str, user: str = "root") -> None:
        """A daemon, which ends with the host."""
        with self.path(f"/var/log/{Path(command[0]).name}.out").open("a") as log:
            subprocess.Popen(self.command(*command, user=user), stdout=log, stderr=log)

    def path(self, path: str) -> Path:
        return Path(f"/proc/{self.init}/root{path}")

    def addresses(self) -> list[str]:
        return [word.split("/")[0] for word in self.run("ip", "-4", "-brief", "address", "show", "eth0").split()[2:]]

    def power_off(self) -> None:
        """The cable goes first: a machine that dies closes no connection."""
        if self.is_on:
            self.is_on = False
            run("ip", "link", "set", "dev", self.name, "nomaster")
            os.kill(self.init, signal.SIGKILL)
        self.unshare.wait()


class Network:
    """Only for the first process of new mount, network and PID namespaces."""

    def __init__(self, program: Path) -> None:
        self.hosts: dict[str, Host] = {}
        # What is printed after a failure: a heading, and how to get the text.
        self.evidence: list[tuple[str, Callable[[], str]]] = []
        os.umask(0o022)
        with program.open("rb") as source:
            os.chdir("/")
            run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", "/run")
            run("mount", "-o", "remount,bind,ro", "/")
            for folder in IMAGE / "usr/local/bin", IMAGE / "etc", SHARED:
                folder.mkdir(parents=True)
            with (IMAGE / "usr/local/bin/enqlab").open("wb") as copy:
                shutil.copyfileobj(source, copy)
                os.fchmod(copy.fileno(), 0o755)
        write(IMAGE / "etc/hosts", "127.0.0.1 localhost\n" + manual.file("hosts"))
        run("ip", "link", "add", "name", "bridge0", "up", "type", "bridge")

    def boot(self, name: str) -> Host:
        """No two hosts' clocks agree, and they are not in the order of a request's way."""
        self.hosts[name] = Host(name, clock_ahead_s=[500, 90_000, 0, 7_000, 300_000, 40][len(self.hosts)])
        return self.hosts[name]

    def print_evidence(self) -> None:
        for heading, text in self.evidence:
            with contextlib.suppress(Failed, OSError):
                print(f"---- {heading}\n{text().rstrip()}", flush=True)
