//! A user who locks an account in scope 2, reads it, and writes it through the update task.

use std::time::Duration;

use anyhow::Result;

use super::history::{Act, Step, Stopwatch, Transaction, Voice};
use crate::command::{Body, Report, ResultCode};
use crate::lock::{Key, LockRequest, Scope};
use crate::os::dice::Dice;

/// Few, so that users meet. Each has the accounts 1 and 2.
const TABLES: [&str; 3] = ["A", "B", "C"];

pub struct User {
    voice: Voice,
    watch: Stopwatch,
    dice: Dice,
    number: usize,
    name: String,
    round: u32,
    instance: String,
    session: Option<String>,
    count: u32,
}

impl User {
    pub fn new(voice: Voice, watch: Stopwatch, dice: Dice, (round, number): (u32, usize), instance: String) -> Self {
        Self { voice, watch, dice, number, name: format!("u{number}"), round, instance, session: None, count: 0 }
    }

    fn think(&mut self, up_to_ms: u64) {
        std::thread::sleep(Duration::from_micros(self.dice.below(up_to_ms * 1000)));
    }

    /// `None` if the user cannot log on. A plain transaction writes, and waits for its update.
    pub fn transact(&mut self, is_plain: bool) -> Result<Option<Transaction>> {
        self.think(10);
        if self.session.is_none() {
            let report = self.voice.say(&format!("logon {} on {}", self.name, self.instance));
            self.session = report.fields().get("session").and_then(|id| id.as_str()).map(String::from);
        }
        let Some(session) = self.session.clone() else {
            self.think(100);
            return Ok(None);
        };
        let mode = *self.dice.pick(if is_plain { &["E"][..] } else { &["E", "E", "X", "X", "S"] });
        let key =
            Key::new(self.dice.pick::<&str>(&TABLES), self.dice.pick::<&str>(&["1", "2", "1", "2", "1", "2", "@"]))?;
        let lock = LockRequest { mode: mode.parse().map_err(anyhow::Error::msg)?, key, scope: Scope::Update };
        self.count += 1;
        let (id, user) = (format!("r{}.{}.{}", self.round, self.name, self.count), self.number);
        let mut transaction =
            Transaction { id, user, session, lock, reads: Vec::new(), has_v2: false, steps: Vec::new() };
        self.work(&mut transaction, is_plain);
        let is_refused = matches!(&transaction.steps[..], [only] if only.result == ResultCode::ForeignLock);
        if self.session.is_some() && !is_refused {
            self.step(&mut transaction, Act::Release, "leave");
        }
        Ok(Some(transaction))
    }

    /// Ends at the first answer that is not `ok`.
    fn work(&mut self, transaction: &mut Transaction, is_plain: bool) -> Option<Report> {
        let LockRequest { mode, key, .. } = transaction.lock.clone();
        let (table, argument) = (key.name(), key.argument());
        let [enqueue, dequeue] = ["enqueue", "dequeue"].map(|verb| format!("{verb} {mode} {table} {argument} scope=2"));
        self.step(transaction, Act::Enqueue, &enqueue)?;
        if mode.letter() != 'X' && self.dice.below(4) == 0 {
            self.step(transaction, Act::Enqueue, &enqueue)?;
            self.step(transaction, Act::Dequeue, &dequeue)?;
        }
        for account in ["1", "2"].into_iter().filter(|account| [account, "@"].contains(&argument.as_str())) {
            let account = format!("r{}.{table}{account}", self.round);
            let fields = self.step(transaction, Act::Read, &format!("get {account}"))?.fields();
            let value = fields.get("value").and_then(|value| value.as_str()?.parse().ok());
            transaction.reads.push((account, value.unwrap_or(0)));
        }
        // A holder who is slow to go on is the one whom a fault can rob of the lock unnoticed.
        let is_slow = !is_plain && self.dice.below(100) == 0;
        self.think(if is_slow { 1200 } else { 4 });
        match if is_plain { 0 } else { self.dice.below(300) } {
            lot @ 0..210 => self.commit(transaction, lot < 100),
            210..240 => self.step(transaction, Act::Release, "rollback"),
            240..270 => self.step(transaction, Act::Dequeue, &dequeue),
            270..299 => None,
            _ => {
                self.step(transaction, Act::Disconnect, "disconnect")?;
                self.think(100);
                Some(self.voice.say(&format!("users logoff {}", self.name)))
            }
        }
    }

    fn commit(&mut self, transaction: &mut Transaction, wait: bool) -> Option<Report> {
        transaction.has_v2 = self.dice.below(5) == 0;
        let writes = transaction.reads.iter().filter(|_| transaction.writes());
        let mut modules: Vec<String> =
            writes.map(|(account, value)| format!("put key={account} value={}", value + 1)).collect();
        modules.push(format!("add key={} amount=1", transaction.id));
        modules.extend(transaction.has_v2.then(|| format!("add key={}.v2 amount=1 v2", transaction.id)));
        for module in modules {
            self.step(transaction, Act::Register, &format!("update {module}"))?;
        }
        self.step(transaction, Act::Commit { wait }, if wait { "commit wait" } else { "commit" })
    }

    /// Gives the answer if it is `ok`.
    fn step(&mut self, transaction: &mut Transaction, act: Act, verb: &str) -> Option<Report> {
        let (line, from_us) = (format!("{}: {verb}", self.name), self.watch.now_us());
        let report = self.voice.say(&line);
        let to_us = self.watch.now_us();
        let holder = match &report.body {
            Body::Lock(answer) => answer.refusal.as_ref().and_then(|refusal| refusal.held.as_ref()),
            _ => None,
        };
        let session_ended = act == Act::Disconnect || self.voice.desk().session_names().is_empty();
        self.session.take_if(|_| session_ended);
        let (result, holder) = (report.result, holder.map(|held| held.holder_session.clone()));
        let message = report.message.clone().filter(|_| ![ResultCode::Ok, ResultCode::ForeignLock].contains(&result));
        transaction.steps.push(Step { line, act, from_us, to_us, result, holder, message, session_ended });
        Some(report).filter(|_| result == ResultCode::Ok)
    }
}
