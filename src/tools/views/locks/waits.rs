//! `locks waits`: who waits for whom, in the lock table and in the database.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::client::Running;
use crate::client::survey::Unreached;
use crate::lock::{Entry, InstanceId, Mode, OwnerId, SessionId, Slot};
use crate::report::Format::{Flag, Millis, Text};
use crate::report::{Column, Report};
use crate::system::control::StartServiceClient;
use crate::system::landscape::Landscape;
use crate::system::protocol::control::{Wait, Waiter};
use crate::system::protocol::work_process::HoldReason;
use crate::tools::views::waiting::{self, Worker};

/// If no work process has the database's lock, a shorter wait for it is just the time of the call.
const UNEXPLAINED_MS: u32 = 100;

#[derive(Default, Serialize)]
struct Row {
    user: String,
    instance: String,
    mode: Option<String>,
    name: String,
    argument: Option<String>,
    waiting_ms: u64,
    /// None if the lock has become free and the next try is yet to come, or if no work process has it.
    holder: Option<String>,
    holder_instance: Option<String>,
    held_mode: Option<Mode>,
    held_argument: Option<String>,
    deadlock: bool,
    /// `enqueue` or `database`.
    kind: &'static str,
}

/// Who can wait, and be waited for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Party {
    Session(SessionId),
    Update(OwnerId),
}

struct Edge {
    from: Party,
    to: Party,
    sentence: String,
    /// Its place among the rows. The wait for an update is no wait for a lock, and has none.
    row: Option<usize>,
}

#[derive(Default)]
struct Graph {
    rows: Vec<Row>,
    edges: Vec<Edge>,
}

pub fn run(running: &Running, start_service: &mut StartServiceClient) -> Result<Report> {
    const COLUMNS: &[Column] = &[
        Column("user", "User", Text),
        Column("instance", "Instance", Text),
        Column("mode", "Wants", Text),
        Column("name", "Name", Text),
        Column("argument", "Argument", Text),
        Column("holder", "Waits for", Text),
        Column("holder_instance", "On", Text),
        Column("waiting_ms", "For", Millis),
        Column("deadlock", "Deadlock", Flag),
    ];
    let (mut graph, unreachable) = Graph::read(running, start_service)?;
    let cycle = graph.mark_cycles();
    let message = cycle.as_ref().map(|sentences| format!("Deadlock: {}.", sentences.join("; ")));
    let fields = json!({ "deadlock": cycle.is_some(), "cycle": cycle });
    let report = Report { message, ..Report::partial(unreachable) };
    Ok(report.with_fields(fields).with_rows(graph.rows, COLUMNS, "Nobody waits for a lock."))
}

/// A sentence for each wait of a cycle, if there is one.
pub fn deadlock(running: &Running, start_service: &mut StartServiceClient) -> Result<Option<Vec<String>>> {
    Ok(Graph::read(running, start_service)?.0.mark_cycles())
}

fn party_of(worker: &Worker) -> Option<Party> {
    worker.state.update.map(Party::Update).or(worker.state.session.map(Party::Session))
}

fn name_of(worker: &Worker) -> String {
    if worker.state.update.is_some() { format!("the update of {}", worker.user()) } else { worker.user().into() }
}

impl Graph {
    /// Also gives the instances whose work processes are missing.
    fn read(running: &Running, start_service: &mut StartServiceClient) -> Result<(Self, Vec<Unreached>)> {
        let (waits, now_us) = (start_service.waits()?, start_service.wall_us());
        let (workers, unreachable) = waiting::workers(running);
        let mut graph = Self::default();
        let landscape = &running.system.landscape;
        // The table forgets the waits of a dead instance only when that starts again.
        let instance_of = |wait: &Wait| wait.waiter.owners.session.instance();
        let dead: Vec<InstanceId> = (landscape.instances.iter())
            .filter(|instance| waits.iter().any(|wait| instance_of(wait) == instance.id))
            .filter(|instance| !workers.iter().any(|worker| worker.instance.id == instance.id))
            .filter(|instance| running.is_running(instance) == Some(false))
            .map(|instance| instance.id)
            .collect();
        for wait in waits.iter().filter(|wait| !dead.contains(&instance_of(wait))) {
            graph.add_lock_wait(wait, now_us, landscape);
        }
        for worker in &workers {
            graph.add_worker(worker, worker.blocker(&workers));
        }
        Ok((graph, unreachable))
    }

    fn add_lock_wait(&mut self, Wait { waiter, blockers }: &Wait, now_us: u64, landscape: &Landscape) {
        let Waiter { owners, holder, request, since_us } = waiter;
        let row = |held: Option<&Entry>| Row {
            user: holder.user().into(),
            instance: landscape.name_of(owners.session.instance()).into(),
            mode: Some(request.mode.to_string()),
            name: request.key.name(),
            argument: Some(request.key.argument()),
            waiting_ms: now_us.saturating_sub(*since_us) / 1000,
            holder: held.map(|held| held.holder.user().into()),
            holder_instance: held.map(|held| landscape.name_of(held.holding.session.instance()).into()),
            held_mode: held.map(|held| held.holding.mode),
            held_argument: held.map(|held| held.key.argument()),
            deadlock: false,
            kind: "enqueue",
        };
        if blockers.is_empty() {
            self.rows.push(row(None));
        }
        for entry @ Entry { key, holding, holder: other, .. } in blockers {
            let (user, other) = (holder.user(), other.user());
            let mut add = |to, sentence| {
                self.edges.push(Edge { from: Party::Session(owners.session), to, sentence, row: Some(self.rows.len()) })
            };
            // An entry may belong to its session and to an update request at once.
            if holding.orphaned() != *holding {
                add(Party::Session(holding.session), format!("{user} waits for {other} ({key})"));
            }
            if let Some(update) = holding.owner(Slot::Update).filter(|_| holding.backup) {
                add(Party::Update(update), format!("{user} waits for the update of {other} ({key})"));
            }
            self.rows.push(row(Some(entry)));
        }
    }

    fn add_worker(&mut self, worker: &Worker, writer: Option<&Worker>) {
        if let (Some(from), Some(HoldReason::Update(id))) = (party_of(worker), &worker.state.hold) {
            let sentence = format!("{0} waits for the update of {0}", worker.user());
            self.edges.push(Edge { from, to: Party::Update(*id), sentence, row: None });
        }
        let waiting_ms = worker.state.calling.for_ms;
        if worker.database_wait.is_none() || (writer.is_none() && waiting_ms < UNEXPLAINED_MS) {
            return;
        }
        if let Some(writer) = writer
            && let (Some(from), Some(to)) = (party_of(worker), party_of(writer))
        {
            let sentence = format!("{} waits for {} (the database's lock)", name_of(worker), name_of(writer));
            self.edges.push(Edge { from, to, sentence, row: Some(self.rows.len()) });
        }
        self.rows.push(Row {
            user: worker.user().into(),
            instance: worker.instance.name.clone(),
            name: "(database)".into(),
            waiting_ms: waiting_ms.into(),
            holder: writer.map(|writer| writer.user().into()),
            holder_instance: writer.map(|writer| writer.instance.name.clone()),
            kind: "database",
            ..Row::default()
        });
    }

    /// Marks each row that lies on a cycle, and gives the sentences of the first cycle.
    fn mark_cycles(&mut self) -> Option<Vec<String>> {
        let mut leaving: HashMap<Party, Vec<&Edge>> = HashMap::new();
        for edge in &self.edges {
            leaving.entry(edge.from).or_default().push(edge);
        }
        // One search from each party that is waited for serves all the edges that lead to it.
        let mut searches = HashMap::new();
        let mut first = None;
        for edge in &self.edges {
            let reached = searches.entry(edge.to).or_insert_with(|| search(&leaving, edge.to));
            if edge.from != edge.to && !reached.contains_key(&edge.from) {
                continue;
            }
            if let Some(row) = edge.row {
                self.rows[row].deadlock = true;
            }
            first.get_or_insert_with(|| cycle_through(edge, reached));
        }
        first
    }
}

/// Every other party that `start` waits for, through any number of others, with the last edge of the shortest way to it.
fn search<'a>(leaving: &HashMap<Party, Vec<&'a Edge>>, start: Party) -> HashMap<Party, &'a Edge> {
    let (mut reached, mut frontier) = (HashMap::new(), VecDeque::from([start]));
    while let Some(party) = frontier.pop_front() {
        for &edge in leaving.get(&party).into_iter().flatten() {
            if edge.to != start && !reached.contains_key(&edge.to) {
                reached.insert(edge.to, edge);
                frontier.push_back(edge.to);
            }
        }
    }
    reached
}

/// `reached` is the search from the party that `edge` leads to.
fn cycle_through(edge: &Edge, reached: &HashMap<Party, &Edge>) -> Vec<String> {
    let way_back = std::iter::successors(reached.get(&edge.from), |last| reached.get(&last.from));
    let mut sentences: Vec<String> = way_back.map(|edge| edge.sentence.clone()).collect();
    sentences.push(edge.sentence.clone());
    sentences.reverse();
    sentences
}
