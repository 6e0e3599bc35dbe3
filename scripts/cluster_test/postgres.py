"""PostgreSQL on a host of its own."""

import secrets
from pathlib import Path

from .checks import wait_until
from .hosts import Network, write

DATA = "/home/postgres"


def programs() -> Path:
    """Debian keeps them off the PATH."""
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/lib/postgresql/bin"))


class Postgres:
    def __init__(self, network: Network) -> None:
        self.host, self.password = network.boot("db"), secrets.token_hex(8)
        self.url = f"postgresql://lab:{self.password}@db:5432/lab"
        self.host.run(str(programs() / "initdb"), "--no-sync", "--auth=trust", "-EUTF8", DATA, user="postgres")
        write(self.host.path(f"{DATA}/pg_hba.conf"), "local all all trust\nhost lab lab samenet scram-sha-256\n")
        self.host.start(str(programs() / "postgres"), "-D", DATA, "-h", self.host.address, "-k/tmp", user="postgres")
        network.evidence.append(("PostgreSQL", lambda: self.host.run("tail", "-n", "20", "/var/log/postgres.out")))
        wait_until("PostgreSQL answers", lambda: self.query("SELECT 1", "postgres"))
        self.query(f"CREATE USER lab PASSWORD '{self.password}'", "postgres")
        self.query("CREATE DATABASE lab OWNER lab", "postgres")

    def query(self, sql: str, name: str = "lab") -> list[list[str]]:
        """Not through enqlab. The user and the database have the same name."""
        psql = [str(programs() / "psql"), "-h/tmp", "-XAt", "-U", name, "-c", sql]
        return [line.split("|") for line in self.host.run(*psql, user="postgres").splitlines()]
