"""Corosync and Pacemaker on the test hosts, with the manual's configuration."""

import os
import re
import shutil
import threading
import xml.etree.ElementTree as ElementTree
from functools import partial

from . import manual
from .checks import contains, same, wait_until
from .hosts import IMAGE, SHARED, Host, Network, write
from .system import PROFILES, UID, Machine

LAB = "/usr/sap/LAB/lab"
# Where a test host differs from a machine: it must take neither the real one's CPUs nor its watchdog.
CONTAINED = """
system {
    move_to_root_cgroup: no
    sched_rr: no
}
resources {
    watchdog_device: off
}
logging {
    to_stderr: yes
    to_syslog: no
}
"""
FENCING = 'primitive fencing stonith:fence_namespace params pcmk_host_list="{nodes}"\n'
# A new cluster would wait 20 s before it elects its coordinator, and each node would take the load of all for its own.
FIRST_CIB = """<cib validate-with="pacemaker-3.0" admin_epoch="0" epoch="1" num_updates="0"><configuration>
<crm_config><cluster_property_set id="cib-bootstrap-options">
<nvpair id="cib-bootstrap-options-dc-deadtime" name="dc-deadtime" value="3s"/>
<nvpair id="cib-bootstrap-options-load-threshold" name="load-threshold" value="10000%"/>
</cluster_property_set></crm_config><nodes/><resources/><constraints/></configuration><status/></cib>
"""
VIRTUAL_HOSTS = {"ASCS10": "ascs", "ERS20": "ers"}


def prepare_image() -> None:
    """Before any host boots."""
    write(IMAGE / "usr/sbin/fence_namespace", manual.FENCE_AGENT, 0o755)
    write(IMAGE / "etc/corosync/authkey", os.urandom(128).hex(), 0o400)
    for folder in "lab", "power":
        (SHARED / folder).mkdir()
    os.chown(SHARED / "lab", int(UID), int(UID))
    os.mkfifo(SHARED / "power/switch")


def lay_out(node: Machine, status: int = 0) -> str:
    command = f"enqlab --json cluster layout {PROFILES} --root / --host {node.name} --shared /srv/lab"
    return node.host.run(*command.split(), status=status)


def check_refuses_sap(node: Machine) -> None:
    write(node.host.path("/usr/sap/PRD/SYS/profile/DEFAULT.PFL"), "SAPSYSTEMNAME = PRD\n")
    contains(lay_out(node, status=2), "may belong to an SAP installation")
    same(os.listdir(node.host.path("/usr/sap")), ["PRD"], "what a refused layout leaves")
    shutil.rmtree(node.host.path("/usr/sap"))


class Cluster:
    def __init__(self, network: Network, nodes: list[Machine]) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.fenced: list[str] = []
        threading.Thread(target=self.switch_power, daemon=True).start()
        network.evidence.append(("the cluster", lambda: self.any().run("crm_mon", "-1rfA", status=None)))
        configuration = manual.file("corosync.conf") + CONTAINED
        if len(nodes) == 2:
            configuration = re.sub(r" *node \{[^}]*host3[^}]*\}\n", "", configuration).replace("#two_node", "two_node")
        for node in nodes:
            lay_out(node)
            host = node.host
            write(host.path("/etc/corosync/corosync.conf"), configuration)
            folders = ["/var/log/pacemaker", *(f"/var/lib/pacemaker/{name}" for name in ("cib", "pengine", "cores"))]
            host.run("install", "-d", "-o", "hacluster", "-g", "haclient", *folders)
            host.run("tee", "/var/lib/pacemaker/cib/cib.xml", stdin=FIRST_CIB)
            host.run("chown", "hacluster:haclient", "/var/lib/pacemaker/cib/cib.xml")
            host.run("mkdir", "/run/resource-agents", "/var/log/crmsh")
            host.start("corosync", "-f")
            logs = "tail -n 8 /var/log/corosync.out; grep -E 'notice|warning|error|crit|SAPInstance' "
            logs += "/var/log/pacemaker/pacemaker.log | cut -c 8-260 | tail -n 70"
            network.evidence.append((f"Pacemaker on {node.name}", partial(host.run, "sh", "-c", logs, status=None)))
        for node in nodes:
            wait_until("Corosync has a quorum", partial(node.host.run, "corosync-quorumtool", "-s"))
            node.host.start("pacemakerd")

    def switch_power(self) -> None:
        """Serves the fence agent. A fenced host stays off."""
        with open(os.open(SHARED / "power/switch", os.O_RDWR)) as requests:
            for name in map(str.strip, requests):
                self.nodes[name].host.power_off()
                self.fenced.append(name)
                (SHARED / f"power/{name}.off").touch()

    def living(self) -> list[Machine]:
        return [node for node in self.nodes.values() if node.host.is_on]

    def any(self) -> Host:
        return self.living()[0].host

    def status(self) -> ElementTree.Element:
        return ElementTree.fromstring(self.any().run("crm_mon", "--output-as=xml", "--inactive"))

    def load(self, generation: str) -> None:
        online = "nodes/*[@online='true']"
        wait_until("all nodes are online", lambda: len(self.status().findall(online)) == len(self.nodes))
        parts = [FENCING.format(nodes=" ".join(self.nodes)), *map(manual.file, (f"{generation}.crm", "common.crm"))]
        write(self.any().path("/tmp/lab.crm"), "".join(parts))
        self.any().run("crm", "configure", "load", "update", "/tmp/lab.crm")

    def placement(self) -> dict[str, str]:
        """Where Pacemaker says that the instances run."""
        status = self.status()
        found = {name: status.find(f".//resource[@id='{name}'][@role='Started']/node") for name in VIRTUAL_HOSTS}
        return {name: node.attrib["name"] for name, node in found.items() if node is not None}

    def settle(self) -> dict[str, str]:
        """Waits until Pacemaker has nothing left to do, and the addresses and the processes are where it says."""
        return wait_until("the cluster has settled", self.settled_placement, pause_s=0.5)

    def settled_placement(self) -> dict[str, str]:
        same(len(self.placement()), 2, "the instances that run")
        self.any().run("crm_resource", "--wait", "--timeout=80s")
        placement = self.placement()
        same(len(placement), 2, "the instances that run")
        for instance, name in placement.items():
            address = manual.address(VIRTUAL_HOSTS[instance])
            same([node.name for node in self.living() if address in node.host.addresses()], [name], f"{address} is on")
            title = rf"^e[nqr]+\.sapLAB_{instance}"
            running = [node.name for node in self.living() if node.host.run("pgrep", "-f", title, status=None)]
            same(running, [name], f"{instance} has processes on")
        return placement

    def failures(self) -> set[str]:
        """The agents' actions that have failed."""
        return {failure.attrib["op_key"] for failure in self.status().findall("failures/failure")}
