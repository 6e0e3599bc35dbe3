//! The one table of the parameters that concern a lab. It feeds the checker and the manual.

use super::{DatabaseUrl, MAX_INSTANCES, MAX_WORK_PROCESSES_PER_INSTANCE, database_url};
use crate::lock::size;
use crate::system::source::{ROUND_TRIP_FORM, parse_round_trip};

#[derive(Clone, Copy)]
pub enum Kind {
    SystemId,
    InstanceName,
    /// The name of a host or a server.
    Name,
    Number {
        min: u32,
        max: u32,
    },
    Switch,
    TableSize,
    Seconds,
    /// Hosts, apart by blanks or commas.
    Names,
    /// Groups of hosts, apart by `/`.
    NameGroups,
    /// In microseconds.
    RoundTrip,
    /// A file. Whatever it says, it lies inside the lab.
    Path,
    /// A port's number, or the name of a service, which stands for the customary port.
    Port,
    OneOf(&'static [&'static str]),
    /// A set of web methods, and exceptions to it.
    Methods,
    /// It may hold a password.
    Url,
}

#[derive(Clone, Copy)]
pub enum Default {
    /// May refer to other parameters.
    Value(&'static str),
    /// Follows from the landscape, as described.
    Derived(&'static str),
}

pub struct Parameter {
    pub name: &'static str,
    pub needs: Needs,
    pub kind: Kind,
    pub default: Default,
    pub meaning: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text(String),
    Number(u64),
}

macro_rules! parameters {
    ($($constant:ident $name:literal, $needs:ident, $kind:expr, $default:expr, $meaning:literal;)*) => {
        $(pub const $constant: &Parameter = &Parameter { name: $name, needs: Needs::$needs, kind: $kind, default: $default, meaning: $meaning };)*
        pub const ALL: &[&Parameter] = &[$($constant),*];
    };
}

use self::Default::{Derived, Value as Is};
use self::Kind::*;
const MAX_CLUSTER_HOSTS: usize = 32;
const NN: Kind = Number { min: 0, max: 99 };
const PROCESSES: Kind = Number { min: 0, max: MAX_WORK_PROCESSES_PER_INSTANCE };

parameters! {
    SID "SAPSYSTEMNAME", SystemRestart, SystemId, Derived("from the file's name"), "The system's name";
    NUMBER "SAPSYSTEM", SystemRestart, Number { min: 0, max: 99 }, Derived("from the instance's name"), "The instance number NN, which decides the ports";
    INSTANCE "INSTANCE_NAME", SystemRestart, InstanceName, Derived("from the file's name"), "The instance's name";
    HOST "SAPLOCALHOST", SystemRestart, Name, Derived("from the file's name"), "The instance's host, or the virtual host name of an ASCS or ERS instance. It is never looked up";
    SERVER_NAME "rdisp/myname", SystemRestart, Name, Is("$(SAPLOCALHOST)_$(SAPSYSTEMNAME)_$$"), "The instance's server name";
    MESSAGE_HOST "rdisp/mshost", SystemRestart, Name, Derived("the host of the ASCS, or of the central instance"), "The host of the message server";
    MESSAGE_PORT "rdisp/msserv", SystemRestart, Port, Derived("36NN"), "The message server's port for front ends";
    INTERNAL_PORT "rdisp/msserv_internal", SystemRestart, Port, Derived("39NN"), "The message server's port for instances";
    ENQUEUE_NAME "rdisp/enqname", SystemRestart, Name, Derived("the message server's instance"), "The server name of the instance that holds the lock table, unless there is an ASCS instance";
    DIALOG "rdisp/wp_no_dia", InstanceRestart, PROCESSES, Is("2"), "Dialog work processes; at least one";
    BATCH "rdisp/wp_no_btc", InstanceRestart, PROCESSES, Is("0"), "Batch work processes";
    UPDATE "rdisp/wp_no_vb", InstanceRestart, PROCESSES, Is("0"), "Update work processes";
    UPDATE2 "rdisp/wp_no_vb2", InstanceRestart, PROCESSES, Is("0"), "Work processes for V2 updates";
    ENQUEUE "rdisp/wp_no_enq", InstanceRestart, PROCESSES, Derived("1 where the lock table is, else 0"), "Enqueue work processes";
    QUEUE "rdisp/elem_per_queue", Nothing, Number { min: 1, max: 1_000_000 }, Is("2000"), "Requests that each of a dispatcher's queues holds";
    RUN_TIME "rdisp/max_wprun_time", Nothing, Seconds, Is("600"), "How long a step may keep a dialog process without a roll-out or a commit; 0 is no limit";
    SCHEDULER_RUN_TIME "rdisp/scheduler/prio_high/max_runtime", Nothing, Seconds, Derived("none"), "The same, unless `rdisp/max_wprun_time` is written";
    RESERVED_DIALOG "rdisp/rfc_min_wait_dia_wp", Nothing, PROCESSES, Is("1"), "Dialog work processes that parallel tasks leave free";
    KEEPALIVE "rdisp/keepalive", Nothing, Seconds, Is("1200"), "How long a silent front end keeps its sessions; 0 is for ever";
    AUTO_LOGOUT "rdisp/gui_auto_logout", Nothing, Seconds, Is("0"), "How long a session may be idle; 0 is for ever";
    BATCH_TIME "rdisp/btctime", Nothing, Seconds, Is("60"), "How often the scheduler looks for jobs whose time has come; 0 is never";
    UPDATE_START "rdisp/vbstart", InstanceRestart, Switch, Is("1"), "Whether pending update requests run after a start, or wait for `updates repeat`";
    UPDATE_DISPATCHING "rdisp/vb_dispatching", InstanceRestart, Switch, Is("1"), "Whether update requests are spread over the instances";
    UPDATE_NAME "rdisp/vbname", InstanceRestart, Name, Is("$(rdisp/myname)"), "The server name of the instance that gets them otherwise";
    LOCAL_UPDATE "abap/force_local_update_task", Nothing, Switch, Is("0"), "Whether every transaction has a local update, as after `set-update-local`";
    TRACE "rdisp/TRACE", InstanceRestart, Number { min: 0, max: 3 }, Is("1"), "Level of the `dev_*` traces: 0 errors, 1 events, 2 requests, 3 messages";
    TABLE_SIZE "enque/table_size", SystemRestart, TableSize, Is("16384"), "The size of the lock table; 4096 KB hold 3,715 entries";
    LOCATION "enque/process_location", InstanceRestart, OneOf(&["LOCAL", "REMOTEWP", "REMOTESA", "OPTIMIZE"]), Is("OPTIMIZE"), "Only checked: the route is `direct` exactly if there is an ASCS instance";
    CON_TIMEOUT "enque/con_timeout", InstanceRestart, Number { min: 1, max: 3_600_000 }, Is("5000"), "Milliseconds that one try to reach the lock table may take";
    CON_RETRIES "enque/con_retries", Nothing, Number { min: 0, max: 100_000 }, Is("60"), "Further tries, a second apart, before `system_failure`";
    DELAY_MAX "enque/delay_max", Nothing, Number { min: 0, max: 100_000 }, Is("5"), "Tries, a second apart, of a request with `wait`";
    BACKUP_FILE "enque/backup_file", SystemRestart, Path, Is("$(DIR_LOGGING)/ENQBCK"), "Where inherited locks are saved, below the lab's folder";
    DEQUEUE_WAITS "enque/deque_wait_answer", Nothing, Switch, Is("TRUE"),
        "Whether a single dequeue on the `direct` route waits for its answer";
    SOCKET_KEEPALIVE "enque/encni/set_so_keepalive", InstanceRestart, Switch, Is("FALSE"), "Whether an ENSA1 server keeps idle connections alive, so that `fault drop` spares them";
    SERVER_HOST_1 "enque/serverhost", InstanceRestart, Name, Derived("the ASCS's host"), "Where clients find the enqueue server";
    SERVER_NUMBER_1 "enque/serverinst", InstanceRestart, NN, Derived("the ASCS's number"), "The enqueue server's instance number";
    REPLICATION_1 "enque/server/replication", SystemRestart, Switch, Is("FALSE"), "Whether an ENSA1 server replicates";
    ENSA2 "enq/enable", SystemRestart, Switch, Derived("from what the ASCS profile starts"), "Whether the enqueue server is ENSA2";
    SERVER_HOST_2 "enq/serverhost", InstanceRestart, Name, Derived("the ASCS's host"), "As `enque/serverhost`; ENSA2 prefers it";
    SERVER_NUMBER_2 "enq/serverinst", InstanceRestart, NN, Derived("the ASCS's number"), "As `enque/serverinst`; ENSA2 prefers it";
    REPLICATION_2 "enq/server/replication/enable", SystemRestart, Switch, Is("FALSE"), "Whether an ENSA2 server replicates";
    REPLICATOR_HOST "enq/replicatorhost", SystemRestart, Name, Derived("the ERS's host"), "Where an ENSA2 server finds its replicator";
    REPLICATOR_NUMBER "enq/replicatorinst", SystemRestart, NN, Derived("the ERS's number"), "The replicator's instance number";
    PROTECTED_METHODS "service/protectedwebmethods", InstanceRestart, Methods, Is("SDEFAULT"), "The SAPControl methods that need the password";
    UNIX_SOCKET "enqlab/sapcontrol_socket", SystemRestart, Switch, Is("FALSE"), "Whether SAPControl also listens on `/tmp/.sapstream5NN13`";
    PHYSICAL_HOST "enqlab/host", SystemRestart, Name, Is("$(SAPLOCALHOST)"), "The host on which an ASCS or ERS instance starts first";
    CLUSTER_HOSTS "enqlab/cluster_hosts", SystemRestart, Names, Derived("none"), "Hosts besides their first on which ASCS and ERS may run";
    ZONES "enqlab/zones", SystemRestart, NameGroups, Derived("none"), "The hosts of each zone; `db` is the database. Those that are not named share one more zone";
    ZONE_DELAY "enqlab/zone_delay", SystemRestart, RoundTrip, Is("1ms"), "The delay that is injected on each link between two zones";
    REPLICATION_TIMEOUT "enqlab/replication_timeout", InstanceRestart, Number { min: 10, max: 3_600_000 }, Is("2000"),
        "Milliseconds of silence after which the server drops its replicator";
    HA_TIMEOUT "enqlab/ha_timeout", Nothing, Number { min: 100, max: 3_600_000 }, Is("4000"),
        "Milliseconds of silence after which the cluster manager fences the enqueue server";
    DATABASE "enqlab/database", SystemRestart, Url, Derived("a SQLite file in the lab's folder"), "The system's PostgreSQL database";
    DATABASE_TIMEOUT "enqlab/db_timeout", InstanceRestart, Seconds, Is("30"), "How long a step waits for the database";
    UPDATE_TIME "enqlab/max_update_time", Nothing, Seconds, Is("600"), "How long an update may run before it fails; 0 is no limit";
    STALE_AGE "enqlab/stale_lock_age", Nothing, Seconds, Is("1H"), "The age from which a dialog lock is marked as stale";
    HISTORY "enqlab/lock_history", InstanceRestart, Switch, Is("FALSE"), "Whether `locks history` records from the start";
}

/// What must happen before a parameter's new value counts.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Needs {
    /// [`super::Settings::change`] must have an arm for such a parameter. A test checks that.
    Nothing,
    InstanceRestart,
    SystemRestart,
}

/// Whether a name that the lab does not know has to do with locking.
pub fn concerns_locking(name: &str) -> bool {
    name.starts_with("enq/") || name.starts_with("enque/") || name == "rdisp/vb_lock_mode"
}

/// Real parameters that lie close enough to one of ours to look like a slip.
const LOOKALIKES: &[&str] = &[
    "rdisp/wp_no_spo",
    "rdisp/wp_no_gw",
    "rdisp/myhost",
    "rdisp/btcname",
    "enq/backup_file",
    "rdisp/snaname",
    "rdisp/atpname",
    "rdisp/j2eename",
    "enq/table_size",
    "enq/con_timeout",
    "enq/con_retries",
    "enq/serverport",
    "enque/serverport",
    "enq/replicatorport",
    "enq/enable_inmemory",
    "SAPGLOBALHOST",
];

pub fn find(name: &str) -> Option<&'static Parameter> {
    ALL.iter().copied().find(|parameter| parameter.name == name)
}

/// The parameter that an unknown name is probably a slip for.
pub fn near_miss(name: &str) -> Option<&'static str> {
    let names = || ALL.iter().map(|parameter| parameter.name);
    let other_spelling = name.replace("wp_no_upd", "wp_no_vb").replace("wp_no_up2", "wp_no_vb2");
    if LOOKALIKES.contains(&name) { None } else { crate::system::source::nearest(&other_spelling, names()) }
}

fn is_name(text: &str, lengths: std::ops::RangeInclusive<usize>, extra: &[char]) -> bool {
    lengths.contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(&c))
}

pub fn is_system_id(text: &str) -> bool {
    is_name(text, 3..=3, &[]) && text.starts_with(|c: char| c.is_ascii_alphabetic())
}

pub fn is_instance_name(text: &str) -> bool {
    let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
    is_name(text, 3..=20, &[]) && !letters.is_empty() && text.len() == letters.len() + 2
}

/// The methods' names are not checked: real profiles name many that the lab does not have.
fn method_set(text: &str) -> Option<String> {
    let is_set = |word: &str| ["SDEFAULT", "DEFAULT", "ALL", "NONE"].contains(&word.to_ascii_uppercase().as_str());
    let is_method = |word: &str| is_name(word.strip_prefix(['+', '-']).unwrap_or(word), 1..=64, &[]);
    let mut words = text.split_whitespace();
    let set = words.next().filter(|first| is_set(first))?.to_ascii_uppercase();
    words.try_fold(set, |all, word| (is_method(word) && !is_set(word)).then(|| format!("{all} {word}")))
}

fn name_groups(text: &str) -> Option<String> {
    let mut groups = Vec::new();
    for group in text.split('/') {
        let names: Vec<&str> = group.split([' ', '\t', ',']).filter(|name| !name.is_empty()).collect();
        if names.is_empty() || groups.len() > MAX_INSTANCES || names.iter().any(|name| Name.parse(name).is_err()) {
            return None;
        }
        groups.push(names.join(" "));
    }
    Some(groups.join(" / "))
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Value, String> {
        let upper = text.to_ascii_uppercase();
        let number = |text: &str| text.parse::<u64>().ok();
        if let (Number { .. } | TableSize | Seconds, Some(value)) = (self, super::formula::evaluate(text)) {
            return self.parse(&value.to_string());
        }
        let value = match self {
            SystemId => is_system_id(text).then_some(Value::Text(upper)),
            InstanceName => is_instance_name(text).then_some(Value::Text(upper)),
            Name => {
                (is_name(text, 1..=100, &['-', '_', '.']) && !text.starts_with('.')).then(|| Value::Text(text.into()))
            }
            Number { min, max } => number(text).filter(|n| (min.into()..=max.into()).contains(n)).map(Value::Number),
            Switch => [["FALSE", "0", "OFF", "NO"], ["TRUE", "1", "ON", "YES"]]
                .iter()
                .position(|words| words.contains(&upper.as_str()))
                .map(|on| Value::Number(on as u64)),
            TableSize => {
                if let Some(bare @ 1..256) = number(text) {
                    return Err(format!("{bare} is ambiguous; write {bare}KB or {bare}MB"));
                }
                let units =
                    [("KB", 1), ("K", 1), ("MB", 1 << 10), ("M", 1 << 10), ("GB", 1 << 20), ("G", 1 << 20), ("", 1)];
                scaled(&upper, &units).filter(|kb| (1..=size::MAX_KB).contains(kb)).map(Value::Number)
            }
            Seconds => {
                let units = [
                    ("SECONDS", 1),
                    ("MINUTES", 60),
                    ("HOURS", 3600),
                    ("DAYS", 86_400),
                    ("S", 1),
                    ("M", 60),
                    ("H", 3600),
                    ("D", 86_400),
                    ("", 1),
                ];
                scaled(&upper, &units).filter(|seconds| *seconds <= u32::MAX.into()).map(Value::Number)
            }
            Url => return text.parse::<DatabaseUrl>().map(|_| Value::Text(text.into())),
            Path => inside_lab(text).map(Value::Text),
            Port if text.starts_with("sapms") => Some(Value::Number(0)),
            Port => number(text).filter(|port| matches!(port, 0 | 1024..=65535)).map(Value::Number),
            Names => {
                let names: Vec<&str> = text.split([' ', '\t', ',']).filter(|name| !name.is_empty()).collect();
                (names.len() <= MAX_CLUSTER_HOSTS && names.iter().all(|name| Name.parse(name).is_ok()))
                    .then(|| Value::Text(names.join(" ")))
            }
            NameGroups => name_groups(text).map(Value::Text),
            RoundTrip => parse_round_trip(text).map(|time| Value::Number(time.as_micros() as u64)),
            Methods => method_set(text).map(Value::Text),
            OneOf(words) => words.contains(&upper.as_str()).then_some(Value::Text(upper)),
        };
        value.ok_or_else(|| format!("`{text}` is not {}", self.describe()))
    }

    pub fn describe(self) -> String {
        match self {
            SystemId => "a letter and two more letters or digits".into(),
            InstanceName => "letters and two digits, such as D01".into(),
            Name => "a name of letters, digits, `-`, `_` and `.`".into(),
            Number { min, max } => format!("a number from {min} to {max}"),
            Switch => "TRUE or FALSE".into(),
            Names => format!("up to {MAX_CLUSTER_HOSTS} host names"),
            NameGroups => "host names, with `/` between two groups".into(),
            RoundTrip => ROUND_TRIP_FORM.into(),
            Seconds => "seconds, or a time such as 10M, 2H or 1D".into(),
            Url => format!("`{}`", database_url::FORM),
            Methods => "SDEFAULT, DEFAULT, ALL or NONE, and then any of +Method and -Method".into(),
            Path => "a file's path".into(),
            TableSize => format!("a number of KB, or a size such as 64KB or 4MB, up to {}GB", size::MAX_KB >> 20),
            Port => "a port from 1024 to 65535, or sapmsSID".into(),
            OneOf(words) => format!("one of {}", words.join(", ")),
        }
    }
}

/// The path of a real system's file, relative to the lab's `usr`. It cannot lead out of that.
fn inside_lab(path: &str) -> Option<String> {
    let is_step = |part: &&str| !matches!(*part, "" | "." | "..") && !part.ends_with(':');
    match path.split(['/', '\\']).filter(is_step).collect::<Vec<_>>()[..] {
        [] => None,
        ["usr", "sap", ref rest @ ..] if rest.len() > 2 => Some(format!("sap/{}", rest.join("/"))),
        ref parts => Some(format!("other/{}", parts.join("/"))),
    }
}

fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    units
        .iter()
        .find_map(|(unit, factor)| text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(*factor))
}

/// The table as the manual shows it.
pub fn manual() -> impl Iterator<Item = [String; 4]> {
    ALL.iter().map(|parameter| {
        let (Is(default) | Derived(default)) = parameter.default;
        [parameter.name.into(), parameter.kind.describe(), default.into(), parameter.meaning.into()]
    })
}
