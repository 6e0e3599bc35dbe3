//! A PostgreSQL server of the tests' own, in a temporary folder and on a loopback address.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use nix::unistd::{User, geteuid};

use crate::support::*;

pub const PASSWORD: &str = "Tr0ub4dor-x";
pub const PORT: u16 = 15432;

/// Debian keeps the server's programs off the PATH.
static PROGRAMS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    let found = folders.find(|folder| ["initdb", "pg_ctl", "psql"].iter().all(|name| folder.join(name).exists()));
    if found.is_none() {
        skip_without("PostgreSQL");
    }
    found
});

pub struct Server {
    pub address: String,
    folder: PathBuf,
    /// Removes the server when its input closes, so also if the tests are killed.
    keeper: Child,
}

fn command(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", PROGRAMS.as_ref().unwrap().display()));
    command.env("PGDATA", folder.join("data")).current_dir(folder);
    if geteuid().is_root() {
        let nobody = User::from_name("nobody").unwrap().unwrap();
        std::os::unix::fs::chown(folder, Some(nobody.uid.as_raw()), None).unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    command
}

impl Server {
    /// `None` if PostgreSQL is not installed. A debug build takes long for the `method` scram-sha-256, but not for md5.
    pub fn new(method: &str) -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        PROGRAMS.as_ref()?;
        let folder = tempfile::Builder::new().prefix("postgres-").tempdir().unwrap().keep();
        let mut keeper = command("sh", &folder);
        keeper.args(["-c", "cat; pg_ctl stop -m immediate; rm -rf \"$0\""]).arg(&folder).process_group(0);
        let keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        // No lab has the number 255.
        let address = format!("127.255.{}.{}", std::process::id() % 256, COUNT.fetch_add(1, Relaxed) + 1);
        let server = Self { address, folder, keeper };
        server.run("initdb", &["--no-sync", "--no-locale", "--encoding=UTF8", "--username=admin"]);
        // With these, a crash loses every commit whose client has not asked for more.
        let settings = format!(
            "listen_addresses = '{}'\nport = {PORT}\nunix_socket_directories = '{}'\nmax_connections = 300
            shared_buffers = 16MB\nfsync = off\nsynchronous_commit = off\nwal_writer_delay = 10s\npassword_encryption = '{method}'\n",
            server.address,
            server.folder.display()
        );
        let access = format!("local all admin trust\nhost all lab 127.0.0.0/8 {method}\n");
        std::fs::write(server.folder.join("data/postgresql.conf"), settings).unwrap();
        std::fs::write(server.folder.join("data/pg_hba.conf"), access).unwrap();
        server.control("start");
        server.psql(&format!("CREATE ROLE lab LOGIN PASSWORD '{PASSWORD}'; GRANT CREATE ON DATABASE postgres TO lab"));
        server.psql("CHECKPOINT");
        Some(server)
    }

    /// For tests that leave the server alone. Their labs all use one database, at the same time.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Option<Server>> = LazyLock::new(|| Server::new("md5"));
        SHARED.as_ref()
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let program = PROGRAMS.as_ref().unwrap().join(program);
        let output = command(program, &self.folder).args(arguments).output().unwrap();
        let log = || std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{}{}", all_text(&output), log());
        text(&output.stdout).trim().into()
    }

    pub fn control(&self, order: &str) {
        self.run("pg_ctl", &order.split(' ').chain(["--wait", "--log=log"]).collect::<Vec<_>>());
    }

    /// As the server's administrator.
    #[track_caller]
    pub fn psql(&self, sql: &str) -> String {
        let (host, port) = (self.folder.to_str().unwrap(), &PORT.to_string());
        self.run("psql", &["-XAtq", "-h", host, "-p", port, "-U", "admin", "-d", "postgres", "-c", sql])
    }

    pub fn url(&self) -> String {
        format!("postgresql://lab:{PASSWORD}@{}:{PORT}/postgres", self.address)
    }

    /// A lab whose every `up` names this database.
    pub fn lab(&self) -> Lab {
        let mut lab = Lab::new();
        lab.database = Some(self.url());
        lab
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}
