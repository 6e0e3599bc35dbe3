"""ENSA1 and ENSA2 under Pacemaker, with two application hosts and a database host beside the cluster."""

from functools import partial

from . import pacemaker
from .checks import contains, require, same, say, wait_until
from .hosts import SHARED, Network
from .pacemaker import Cluster
from .postgres import Postgres
from .system import FrontEnd, Machine, check_views, distribute
from .workload import Workload

WAY = ["dialog", "enqueue_server", "replicator", "enqueue_server", "dialog"]


class Site:
    """A cluster that has settled, with replication active and its users at work."""

    def __init__(self, network: Network, generation: str, names: list[str]) -> None:
        pacemaker.prepare_image()
        nodes = [Machine(network, name, pacemaker.LAB) for name in names]
        applications = [Machine(network, name) for name in ("app1", "app2")]
        self.operator, self.database = applications[0], Postgres(network)
        parameters = {
            "enqlab/database": self.database.url,
            "enqlab/cluster_hosts": " ".join(names),
            # So that a busy machine drops no replicator.
            "enqlab/replication_timeout": "10000",
        }
        distribute(generation, [*applications, *nodes], parameters)
        pacemaker.check_refuses_sap(nodes[0])
        self.cluster = Cluster(network, nodes)
        network.evidence.append(("the system log", self.operator.log))
        self.cluster.load(generation)
        self.ascs, self.ers = self.settle()
        for machine in applications:
            machine.up()
        require(self.ascs != self.ers, "the replicator is not beside the server")
        self.await_protection()
        self.check_places()
        self.alice = FrontEnd(self.operator, "alice", on="app1")
        self.alice.say("enqueue E ORDERS 4711")
        for machine in *nodes, applications[1]:
            check_views(machine, ["D01", "D02"], WAY)
        contains(nodes[0].host.run("su", "-", "labadm", "-c", "enqlab locks"), "ALICE")
        require((SHARED / "lab/sap/LAB/ASCS10/log/ENQBCK").exists(), "the backup file is on the shared storage")
        say("views, trace and bench work from each node")
        self.workload = Workload(applications)

    def settle(self) -> tuple[str, str]:
        placement = self.cluster.settle()
        say(f"the cluster has settled with ASCS10 on {placement['ASCS10']} and ERS20 on {placement['ERS20']}")
        return placement["ASCS10"], placement["ERS20"]

    def await_protection(self) -> None:
        wait_until("replication is active", lambda: self.operator.ask("status")["replication"] == "active")

    def check_places(self) -> None:
        hosts = dict(self.operator.rows("instances", "instance", "host"))
        same((hosts["ASCS10"], hosts["ERS20"]), (self.ascs, self.ers), "where enqlab sees the instances")

    def await_failover(self, cause: str) -> None:
        """Notes the new places."""
        before = self.ascs
        wait_until("the ASCS has moved", lambda: self.cluster.placement().get("ASCS10", before) != before, pause_s=0.5)
        say(f"{cause}; the longest step of a user took {self.workload.await_progress():.1f} s")
        # Under ENSA1 the replicator first ends, and Pacemaker has to notice that.
        self.await_protection()
        self.ascs, self.ers = self.settle()
        self.await_protection()
        self.check_places()

    def renew_node(self) -> None:
        """As the manual says, and with the ASCS on it."""
        node = self.cluster.nodes[self.ascs]
        as_owner = partial(node.host.run, "su", "-", "labadm", "-c")
        as_owner("cleanipc 10 remove", status=1)
        node.host.run("crm_standby", "--update", "on")
        self.await_failover(f"{node.name} is on standby")
        as_owner("cleanipc 10 remove")
        contains(pacemaker.lay_out(node, status=1), "is up")
        as_owner("enqlab down")
        pacemaker.lay_out(node)
        node.host.run("crm_standby", "--delete")
        same(self.settle(), (self.ascs, self.ers), "the places when the node is back")

    def kill_node(self) -> None:
        victim = self.ascs
        self.workload.await_progress()
        self.cluster.nodes[victim].host.power_off()
        self.await_failover(f"{victim} has lost its power")
        same(set(self.cluster.fenced), {victim}, "the fenced nodes")

    def finish(self, failures: set[str]) -> None:
        self.workload.await_progress()
        say(self.workload.finish(self.operator, self.database))
        bob = FrontEnd(self.operator, "bob", on="app2")
        same(bob.say("enqueue E ORDERS 4711", "foreign_lock")["holder"], "ALICE", "the holder of the first lock")
        same(self.cluster.settle()["ASCS10"], self.ascs, "the ASCS's place in the end")
        same(self.cluster.failures() - failures, set(), "the agents' actions that have failed")


def ensa2(network: Network) -> None:
    site = Site(network, "ensa2", ["host1", "host2", "host3"])
    site.renew_node()
    [spare], replicator = set(site.cluster.nodes) - {site.ascs, site.ers}, site.ers
    site.kill_node()
    same((site.ascs, site.ers), (spare, replicator), "the ASCS goes to the spare node, and the replicator stays")
    site.finish(failures=set())


def ensa1(network: Network) -> None:
    site = Site(network, "ensa1", ["host1", "host2"])
    # Its node lives on, so the ASCS could also start again where it was, and lose the locks.
    first, second = site.ascs, site.ers
    [pid] = [pid for role, pid in site.operator.rows("status", "role", "pid") if role == "enqueue_server"]
    site.workload.await_progress()
    site.cluster.nodes[first].host.run("kill", "-KILL", str(pid))
    site.await_failover("the enqueue server was killed")
    same((site.ascs, site.ers), (second, first), "the ASCS follows the replicator, which then makes way")

    site.cluster.any().run("crm_resource", "--cleanup")
    same(site.settle(), (second, first), "the places after the failure is forgotten")
    site.kill_node()
    same((site.ascs, site.ers), (first, first), "both run on the node that is left")
    site.finish(failures={"ERS20_monitor_2000"})
