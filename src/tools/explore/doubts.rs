//! Learns from each ordering where steps depend on each other in ways that their turn reports do not tell.

use std::collections::BTreeSet;

use super::footprint::Doubts;
use super::ordering::Ordering;
use super::plan::Task;
use super::test_lab::TestLab;
use crate::client::Running;
use crate::system::control::calls;
use crate::system::protocol::WorkKind;
use crate::system::protocol::stepping::Held;

/// Those that the script shows by itself.
pub fn at_first(test_lab: &TestLab) -> Doubts {
    let cause = "the script has a command that changes the system or shows its past";
    Doubts { about_everything: (!test_lab.is_reusable).then_some(cause), ..Doubts::default() }
}

/// The sessions of `ordering` must still be logged on.
pub fn after(ordering: &Ordering, test_lab: &TestLab, mut doubts: Doubts) -> Doubts {
    let Ok(running) = test_lab.runner.commands.lab.running() else { return doubts };
    let actors: BTreeSet<_> = ordering.actors.iter().collect();
    let count = |kind| actors.iter().filter(|actor| actor.held.is_some_and(|(own, _)| own == kind)).count();
    doubts.generic_names.extend(ordering.tracker.generic_names.iter().cloned());
    doubts.updates_queue |= count(Held::Update) > fewest_update_processes(&running);
    let spare = test_lab.runner.commands.sessions.spare_dialog_processes();
    if test_lab.plan.all_tasks().any(Task::needs_stepping) && spare.is_none_or(|spare| spare < count(Held::Task)) {
        doubts.about_everything = Some("an instance has more sessions and tasks than dialog processes");
    }
    let table = running.table_holder().ask(calls::Statistics);
    if table.is_ok_and(|table| table.entries_high * actors.len() as u64 >= table.entries_max) {
        doubts.about_everything = Some("the lock table may overflow");
    }
    doubts
}

/// That any instance can use, for V1 or for V2.
fn fewest_update_processes(running: &Running) -> usize {
    let landscape = &running.system.landscape;
    let counts = landscape.instances.iter().flat_map(|home| {
        [WorkKind::Update, WorkKind::Update2]
            .map(|kind| landscape.update_servers(home, kind).map(|server| usize::from(server.count(kind))).sum())
    });
    counts.filter(|count| *count > 0).min().unwrap_or(0)
}
