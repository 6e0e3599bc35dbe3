//! The sessions of a script or a shell, by the names that the user gave them.

pub mod answer;
pub mod explain;
pub mod hops;
mod refusal;
pub mod standing;
mod stepping;
mod turns;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use self::answer::{Answer, ObjectLock, StepAnswer};
use self::stepping::Stepping;
use crate::client::Running;
use crate::client::front_end::{self, FrontEnd, choose_instance};
use crate::client::progress::Progress;
use crate::lock::{Holder, LockRequest};
use crate::report::record::RecordRow;
use crate::system::landscape::System;
use crate::system::lock_objects::{Catalog, mail_address_warning};
use crate::system::protocol::WorkKind;
use crate::system::protocol::dialog::{Direction, LockAction, Step, StepResult};
use crate::system::protocol::program::{Call, Caller};
use crate::system::protocol::quota::Quota;
use crate::system::protocol::stepping::{Actor, Turn};
use crate::system::protocol::update::Module;
use crate::system::source::{BadInput, Findings, in_single_quotes};
pub use crate::system::verbs::Verb;

/// How long the end of a script waits for a silent system. After that the dispatchers finish the job.
const LOGOFF_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub struct Logon {
    pub session: String,
    pub holder: Holder,
    pub instance: Option<String>,
    pub quota: Quota,
}

/// A step that was sent, with what its report needs besides its result.
struct Sent {
    tag: u64,
    result: Option<StepResult>,
    locks: Vec<ObjectLock>,
    warnings: Vec<String>,
}

struct NamedSession {
    session: front_end::Session,
    holder: Holder,
    system: Rc<System>,
    /// Where its lock objects are defined.
    folders: Vec<PathBuf>,
    /// The lines with `&` that were not yet joined, oldest first.
    unjoined: VecDeque<Sent>,
    ended: bool,
    is_stepping: bool,
    shows_times: bool,
}

#[derive(Default)]
pub struct Sessions {
    front_end: FrontEnd,
    /// One copy for all sessions of one `up`.
    system: Option<Rc<System>>,
    named: BTreeMap<String, NamedSession>,
    stepping: Stepping,
}

impl Sessions {
    pub fn names(&self) -> Vec<String> {
        self.named.iter().filter(|(_, named)| !named.ended).map(|(name, _)| name.clone()).collect()
    }

    pub fn logon(
        &mut self,
        running: &Running,
        logon: &Logon,
        folder: Option<String>,
        progress: &mut dyn Progress,
    ) -> Result<Answer> {
        let Logon { session: name, holder, instance, quota } = logon;
        if self.named.get(name).is_some_and(|named| !named.ended && named.session.is_connected()) {
            bail!(BadInput(format!("the session {name} is logged on already; `{name}: logoff` ends it")));
        }
        let system = &running.system;
        self.system.take_if(|known| known.secret.bytes() != system.secret.bytes() || known.is_outdated());
        let instance = choose_instance(system, instance.as_deref())?;
        self.stepping.forget(name);
        if let Some(refusal) = self.stepping.refuse_if_full(name, instance) {
            return Ok(refusal);
        }
        let caller = Caller { quota: *quota, ..Caller::new(holder.clone(), folder) };
        let session = self.front_end.logon(system, instance, &caller, WorkKind::Dialog, progress)?;
        let (user, host) = (holder.user().into(), instance.host.name.clone());
        let record = session.logon_record.as_ref().map(|record| Box::new(RecordRow::new(record, &system.landscape)));
        let answer = Answer::LoggedOn { user, instance: instance.name.clone(), host, session: session.id, record };
        let named = NamedSession {
            session,
            holder: holder.clone(),
            system: self.system.get_or_insert_with(|| Rc::new(system.clone())).clone(),
            folders: system.profile_folder().into_iter().chain(caller.folder.map(PathBuf::from)).collect(),
            unjoined: VecDeque::new(),
            ended: false,
            is_stepping: false,
            shows_times: false,
        };
        self.named.insert(name.clone(), named);
        Ok(answer)
    }

    fn find(&mut self, name: &str) -> Result<&mut NamedSession> {
        if !self.named.contains_key(name) {
            let near = crate::system::source::nearest(name, self.named.keys().map(String::as_str));
            let hint =
                near.map_or_else(|| format!("`logon {name}` begins it"), |near| format!("did you mean `{near}`?"));
            bail!(BadInput(format!("there is no session {name}; {hint}")));
        }
        self.named.get_mut(name).ok_or_else(|| anyhow!("there is no session {name}"))
    }

    pub fn say(&mut self, name: &str, verb: &Verb, awaited: bool, progress: &mut dyn Progress) -> Result<Answer> {
        if let Verb::StepHeld(step) = verb {
            return self.step_held(name, *step, progress);
        }
        let turn = self.stepping.turn(&Actor::session(name), *verb == Verb::Resume { times_out: true });
        let named = self.find(name)?;
        if named.system.is_outdated() {
            named.system = Rc::new(named.system.refreshed());
        }
        // A session takes one step at a time. The earlier answer is kept for its `join`.
        named.finish(name, progress)?;
        if named.ended {
            bail!(BadInput(format!("the session {name} has ended; `logon {name}` begins a new one")));
        }
        if let Verb::Stepping(on) = *verb {
            named.is_stepping = on;
            return Ok(Answer::Noted);
        }
        if let Verb::Times(on) = *verb {
            named.shows_times = on;
            return Ok(Answer::Noted);
        }
        let (system, home) = (named.system.clone(), named.session.id.instance());
        if let Some(refusal) = system.landscape.instance(home).and_then(|home| self.stepping.refuse_if_full(name, home))
        {
            return Ok(refusal);
        }
        let named = self.find(name)?;
        let sent = named.send(verb, turn)?;
        named.unjoined.push_back(sent);
        if awaited {
            named.finish(name, progress)?;
            return self.answer(name, VecDeque::pop_back);
        }
        Ok(Answer::Sent(name.into()))
    }

    pub fn join(&mut self, name: &str, progress: &mut dyn Progress) -> Result<Answer> {
        let named = self.find(name)?;
        if named.unjoined.len() == 1 {
            named.finish(name, progress)?;
        }
        self.answer(name, VecDeque::pop_front)
    }

    fn answer(&mut self, name: &str, take: fn(&mut VecDeque<Sent>) -> Option<Sent>) -> Result<Answer> {
        let named = self.find(name)?;
        let (mut answer, instance) = (named.answer(name, take)?, named.session.id.instance());
        if named.ended {
            self.stepping.forget(name);
        }
        if let Some(turn_report) = answer.result.turn_report.take() {
            answer.standing = Some(self.account(Actor::session(name), instance, *turn_report));
        }
        Ok(Answer::Step(Box::new(answer)))
    }

    pub fn log_off_all(&mut self) {
        let mut deadline = Instant::now() + LOGOFF_TIMEOUT;
        // The busy ones last: the others' logoff may be what they wait for.
        let mut living: Vec<NamedSession> =
            std::mem::take(&mut self.named).into_values().filter(|named| !named.ended).collect();
        living.sort_by_key(|named| named.running_tag().is_some());
        for named in &living {
            let answers = |tag| named.session.poll(tag, deadline.saturating_duration_since(Instant::now())).is_some();
            if named.running_tag().is_none_or(answers) && answers(named.session.send(Step::Logoff)) {
                deadline = Instant::now() + LOGOFF_TIMEOUT;
            }
        }
        (self.front_end, self.stepping) = Default::default();
    }
}

/// A parameter is the user's data, so quotes that look like ABAP's are only pointed out.
fn single_quote_warning(call: &Call) -> Option<String> {
    let parameters: serde_json::Map<_, _> =
        if call.parameters.contains(['\'', '`']) { call.decode() } else { return None };
    let (name, value) = parameters.iter().find(|(_, value)| value.as_str().and_then(in_single_quotes).is_some())?;
    Some(format!("the value of `{name}` is {value}, with its inner quotes: only double quotes quote"))
}

impl NamedSession {
    fn running_tag(&self) -> Option<u64> {
        self.unjoined.back().filter(|sent| sent.result.is_none()).map(|sent| sent.tag)
    }

    fn send(&self, verb: &Verb, turn: Turn) -> Result<Sent> {
        let send = |step| self.session.send_stepped(step, self.is_stepping.then(|| turn.clone()));
        let (mut shown, mut warnings) = (Vec::new(), Vec::new());
        let tag = match verb {
            Verb::Step(step) => {
                if let Step::Lock(LockAction { direction: Direction::Enqueue, .. }, locks) = step {
                    warnings.extend(locks.iter().filter_map(|lock| mail_address_warning(&lock.key.argument())));
                }
                if let Step::Call(call) | Step::Update(Module { call, .. }) = step {
                    warnings.extend(single_quote_warning(call));
                }
                send(step.clone())
            }
            Verb::Object(action, call) => {
                // Read each time, so that an edit counts at once.
                let catalog = Catalog::load(self.folders.iter().map(PathBuf::as_path)).map_err(Findings::from)?;
                let locks = catalog.resolve(call, self.holder.client()).map_err(BadInput)?;
                if action.direction == Direction::Enqueue {
                    warnings = catalog.warnings(call);
                }
                for LockRequest { mode, key, .. } in &locks {
                    shown.push(ObjectLock { mode: mode.letter(), name: key.name(), argument: key.argument() });
                }
                send(Step::Lock(*action, locks))
            }
            Verb::Disconnect => self.session.disconnect(),
            Verb::Resume { .. } => self.session.send(Step::Resume(turn.clone())),
            Verb::Stepping(_) | Verb::Times(_) | Verb::StepHeld(_) => bail!("this verb is the front end's own"),
        };
        Ok(Sent { tag, result: None, locks: shown, warnings })
    }

    /// Waits for the step that is running, if any. One that is interrupted stays as if it had an `&`.
    fn finish(&mut self, name: &str, progress: &mut dyn Progress) -> Result<()> {
        if let Some(Sent { tag, result: result @ None, .. }) = self.unjoined.back_mut() {
            let answer = self.session.wait(*tag, progress);
            let answer =
                answer.map_err(|_| anyhow!("interrupted; the step goes on, and `join {name}` gives its answer"))?;
            self.ended |= answer.session_ended;
            *result = Some(answer);
        }
        Ok(())
    }

    fn answer(&mut self, name: &str, take: fn(&mut VecDeque<Sent>) -> Option<Sent>) -> Result<StepAnswer> {
        let Some(Sent { result: Some(mut result), locks, warnings, .. }) = take(&mut self.unjoined) else {
            bail!(BadInput(format!("the session {name} has no line with `&` to join")));
        };
        let landscape = &self.system.landscape;
        result.warnings.splice(..0, warnings);
        if result.route_and_time_ns.is_some()
            && let Some(instance) = landscape.instance(self.session.id.instance())
            && let Some((_, sentence)) = self.system.injected_delay(instance, false)
        {
            result.warnings.push(sentence);
        }
        Ok(StepAnswer { locks, shows_times: self.shows_times, ..StepAnswer::new(result, self.session.id, landscape) })
    }
}
