//! Who holds a lock. Ownership is by ID; the user's name is only shown.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// An instance's position in its landscape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceId(pub u8);

/// Unique for all time: the instance, how often that has started, and a running number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u64);

impl SessionId {
    pub const MAX_START: u32 = (1 << 24) - 1;

    pub fn new(instance: InstanceId, start: u32, number: u32) -> Self {
        Self(u64::from(instance.0) << 56 | u64::from(start & Self::MAX_START) << 32 | u64::from(number))
    }

    pub fn instance(self) -> InstanceId {
        InstanceId((self.0 >> 56) as u8)
    }

    pub fn start(self) -> u32 {
        (self.0 >> 32) as u32 & Self::MAX_START
    }

    pub fn number(self) -> u32 {
        self.0 as u32
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.instance().0, self.start(), self.number())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OwnerId {
    pub session: SessionId,
    pub serial: u32,
}

impl fmt::Display for OwnerId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.session, self.serial)
    }
}

impl std::str::FromStr for OwnerId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[instance @ 0..=255, start @ 0..=SessionId::MAX_START, number, serial]) => {
                Ok(Self { session: SessionId::new(InstanceId(instance as u8), start, number), serial })
            }
            _ => Err(format!("`{text}` is not an ID; an ID has four numbers, such as 1.1.7.2")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Dialog,
    Update,
}

impl Slot {
    pub const BOTH: [Self; 2] = [Self::Dialog, Self::Update];
}

/// SAP's `_SCOPE`: which of a transaction's two owners a request is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Dialog = 1,
    Update = 2,
    Both = 3,
}

impl Scope {
    /// That of an enqueue, or else of a dequeue.
    pub fn default_for(enqueues: bool) -> Self {
        if enqueues { Self::Update } else { Self::Both }
    }

    #[inline]
    pub fn includes(self, slot: Slot) -> bool {
        matches!((self, slot), (Self::Both, _) | (Self::Dialog, Slot::Dialog) | (Self::Update, Slot::Update))
    }

    #[inline]
    pub fn slots(self) -> &'static [Slot] {
        match self {
            Self::Dialog => &[Slot::Dialog],
            Self::Update => &[Slot::Update],
            Self::Both => &Slot::BOTH,
        }
    }
}

impl std::str::FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "1" => Ok(Self::Dialog),
            "2" => Ok(Self::Update),
            "3" => Ok(Self::Both),
            _ => Err(format!("`{text}` is no scope; use 1 (dialog owner), 2 (update owner) or 3 (both)")),
        }
    }
}

/// A transaction's two current owner IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owners {
    pub session: SessionId,
    serials: [u32; 2],
}

impl Owners {
    pub fn first(session: SessionId) -> Self {
        Self { session, serials: [1, 2] }
    }

    #[inline]
    pub fn id(self, slot: Slot) -> OwnerId {
        OwnerId { session: self.session, serial: self.serials[slot as usize] }
    }

    /// Gives the slots in `scope` the next IDs. `last_serial` is the highest that the session has used.
    pub fn renew(&mut self, scope: Scope, last_serial: &mut u32) {
        for &slot in scope.slots() {
            *last_serial = last_serial.wrapping_add(1);
            self.serials[slot as usize] = *last_serial;
        }
    }
}

/// What the lock list and a refusal say about an entry's session.
///
/// Each hop of a step or request copies it, so texts of the usual length lie in the value itself.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "(CompactString, u16, CompactString)")]
pub struct Holder {
    user: CompactString,
    client: u16,
    tcode: CompactString,
}

impl Holder {
    pub const MAX_USER_BYTES: usize = 64;
    pub const MAX_TCODE_BYTES: usize = 20;
    pub const DEFAULT_CLIENT: u16 = 100;
    const SYSTEM_USER: &str = "SAPSYS";

    pub fn new(user: &str, client: u16, tcode: &str) -> Result<Self, String> {
        if client > 999 {
            return Err(format!("the client {client} has more than three digits"));
        }
        Ok(Self { user: Self::user_name(user)?.into(), client, tcode: Self::transaction_code(tcode)?.into() })
    }

    /// For what an instance does on its own behalf.
    pub fn system() -> Self {
        Self { user: Self::SYSTEM_USER.into(), client: 0, tcode: CompactString::default() }
    }

    #[inline]
    pub fn is_system(&self) -> bool {
        self.client == 0 && self.user() == Self::SYSTEM_USER
    }

    pub fn user_name(text: &str) -> Result<String, String> {
        if text.trim().is_empty() {
            return Err("a user name cannot be empty".into());
        }
        upper_cased("user name", text, Self::MAX_USER_BYTES)
    }

    pub fn transaction_code(text: &str) -> Result<String, String> {
        upper_cased("transaction code", text, Self::MAX_TCODE_BYTES)
    }

    /// From texts that [`Self::new`] has accepted before.
    pub fn restore(user: &[u8], client: u16, tcode: &[u8]) -> Self {
        Self { user: CompactString::from_utf8_lossy(user), client, tcode: CompactString::from_utf8_lossy(tcode) }
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn client(&self) -> u16 {
        self.client
    }

    pub fn tcode(&self) -> &str {
        &self.tcode
    }
}

fn upper_cased(what: &str, text: &str, limit_bytes: usize) -> Result<String, String> {
    let text = text.to_uppercase();
    if text.len() > limit_bytes {
        return Err(format!("the {what} has {} bytes; the limit is {limit_bytes}", text.len()));
    }
    Ok(text)
}

impl TryFrom<(CompactString, u16, CompactString)> for Holder {
    type Error = String;

    fn try_from((user, client, tcode): (CompactString, u16, CompactString)) -> Result<Self, String> {
        // Every hop of a request decodes its holder, which was valid when it was sent. So that case copies nothing.
        let is_plain = |text: &str, limit_bytes| {
            text.len() <= limit_bytes && text.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_lowercase())
        };
        let is_valid =
            !user.is_empty() && is_plain(&user, Self::MAX_USER_BYTES) && is_plain(&tcode, Self::MAX_TCODE_BYTES);
        if is_valid && client <= 999 { Ok(Self { user, client, tcode }) } else { Self::new(&user, client, &tcode) }
    }
}

impl Serialize for Holder {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.user, self.client, &self.tcode).serialize(serializer)
    }
}

/// The commits that a death may have cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Among {
    /// Those of the requester's session.
    Session,
    /// Those of the earlier starts of the requester's instance.
    EarlierStarts,
    /// Those whose locks came from the backup file.
    Reloaded,
}
