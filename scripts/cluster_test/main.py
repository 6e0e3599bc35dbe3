"""The command line. Each scenario runs as the first process of namespaces of its own, which end when it does."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from . import classic, failover, manual, postgres
from .checks import Failed, say
from .hosts import PATH, Network

SCENARIOS: dict[str, Callable[[Network], None]] = {
    "classic": classic.run,
    "ensa2": failover.ensa2,
    "ensa1": failover.ensa1,
}
# A file or program, and the Debian package that has it.
EVERYWHERE = {"unshare": "util-linux", "ip": "iproute2", "ps": "procps", "useradd": "passwd"}
CLASSIC = {"nft": "nftables", "faketime": "faketime"}
CLUSTER = {
    "corosync": "corosync",
    "pacemakerd": "pacemaker",
    "crm_mon": "pacemaker-cli-utils",
    "crm": "crmsh",
    "/usr/lib/ocf/resource.d/heartbeat/SAPInstance": "resource-agents",
}
UNSHARE = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
CANNOT_RUN = 3


def obstacle(scenarios: list[str]) -> str | None:
    if os.geteuid() != 0:
        return "it needs root"
    needed = dict(EVERYWHERE)
    for scenario in scenarios:
        needed |= CLASSIC if scenario == "classic" else CLUSTER | {str(postgres.programs() / "initdb"): "postgresql"}
    if missing := [package for program, package in needed.items() if not shutil.which(program, path=PATH)]:
        return f"it needs these packages: {' '.join(missing)}"
    trial = subprocess.run([*UNSHARE, "--time", "true"], capture_output=True, text=True, env={"PATH": PATH})
    return f"it needs namespaces: {trial.stderr.strip()}" if trial.returncode else None


def inside(scenario: str, program: Path) -> int:
    if os.getpid() != 1:
        sys.exit("--inside is only for the namespaces that this script makes")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    network = Network(program)
    try:
        SCENARIOS[scenario](network)
    except Exception as error:
        network.print_evidence()
        say(f"FAILED: {error if isinstance(error, Failed) else traceback.format_exc()}")
        return 1
    return 0


def main(description: str | None) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} [default: all]")
    parser.add_argument("--enqlab", type=Path, default=manual.ROOT / "target/release/enqlab", metavar="PROGRAM")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    scenarios, program = arguments.scenarios or list(SCENARIOS), arguments.enqlab.resolve()
    if unknown := [name for name in scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]}; there are {', '.join(SCENARIOS)}")
    if not (program.is_file() and os.access(program, os.X_OK)):
        parser.error(f"{program} is no program; run `cargo build --release`, or name one with --enqlab")
    if arguments.inside:
        status = inside(scenarios[0], program)
        # At once, whatever its threads wait for. The kernel then ends all the hosts.
        os._exit(status)
    if cause := obstacle(scenarios):
        print(f"cluster-test cannot run here: {cause}", file=sys.stderr)
        return CANNOT_RUN
    # However this process ends, the kernel passes its death on to the namespaces.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    failed = []
    for scenario in scenarios:
        print(f"== {scenario}", flush=True)
        script = [sys.executable, str(Path(sys.argv[0]).resolve()), scenario, "--inside", "--enqlab", str(program)]
        command = ["setpriv", "--pdeathsig", "KILL", *UNSHARE, *script]
        if subprocess.run(command, stdin=subprocess.DEVNULL, env=os.environ | {"PATH": PATH}).returncode:
            failed.append(scenario)
    print(f"Failed: {', '.join(failed)}." if failed else f"Passed: {', '.join(scenarios)}.")
    return 1 if failed else 0
