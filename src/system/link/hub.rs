//! Many links in one thread. Nothing here blocks, and a peer's fault costs its own link only.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use serde::Serialize;
use serde::de::DeserializeOwned;
use slab::Slab;
use socket2::Socket;

use super::alarm::Alarm;
use super::faults::{Direction, Network, Path};
use super::handshake::{Greeting, Handshake, Side};
use super::stream::Stream;
use super::{Channel, LinkError, frame, socket};
use crate::system::landscape::Secret;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Beyond this many unproven callers, the oldest is dropped, so that they cannot lock others out.
const MAX_STRANGERS: usize = 256;
/// A peer that lets this much pile up has stopped reading.
const MAX_OUTBOX_BYTES: usize = 8 * frame::MAX_BYTES;
const READ_BYTES: usize = 16 << 10;
/// An alarm rings late by up to this, so the end of an injected delay is awaited by polling.
const WAKING_TIME: Duration = Duration::from_micros(150);
/// After this many reads or accepts, the others get their turn.
const READS_IN_A_ROW: usize = 16;

/// Tokens from here on are listeners; links lie below.
const FIRST_LISTENER: usize = 1 << 30;
const WATCHED: Token = Token(FIRST_LISTENER - 1);
const ALARM: Token = Token(FIRST_LISTENER - 2);

/// Never names another link, even after this one is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkId {
    slot: u32,
    generation: u32,
}

#[cfg(test)]
impl LinkId {
    pub fn numbered(slot: u32) -> Self {
        Self { slot, generation: 0 }
    }
}

#[derive(Debug)]
pub enum HubEvent<M> {
    /// The peer has proven itself.
    Opened(LinkId),
    Message(LinkId, M),
    Closed(LinkId),
    /// A descriptor given to [`Hub::watch`] is readable.
    Watched,
}

struct Link {
    stream: Stream,
    generation: u32,
    handshake: Option<Box<Handshake>>,
    /// Whether the hub's user knows this link, and so must hear of its end.
    announced: bool,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    wants_writable: bool,
    /// Only where injected faults apply.
    path: Option<Box<Path>>,
}

pub struct Hub {
    poll: Poll,
    events: Events,
    secret: Secret,
    listeners: Vec<(Socket, SocketAddrV4)>,
    links: Slab<Link>,
    generation: u32,
    /// Links in their handshake, oldest first.
    strangers: VecDeque<(Instant, LinkId)>,
    /// Tokens that may have more to read, and whether their peer has hung up.
    ready: Vec<(Token, bool)>,
    failed: Vec<LinkId>,
    scratch: Vec<u8>,
    alarm: Alarm,
    network: Option<Network>,
    /// The links whose paths hold bytes back.
    holding: Vec<LinkId>,
    /// A refused peer tries again and again, but is traced only once.
    last_refusal: String,
}

impl Hub {
    pub fn new(secret: &Secret) -> io::Result<Self> {
        let hub = Self {
            alarm: Alarm::new()?,
            network: None,
            holding: Vec::new(),
            last_refusal: String::new(),
            poll: Poll::new()?,
            events: Events::with_capacity(128),
            secret: secret.clone(),
            listeners: Vec::new(),
            links: Slab::new(),
            generation: 0,
            strangers: VecDeque::new(),
            ready: Vec::new(),
            failed: Vec::new(),
            scratch: vec![0; READ_BYTES],
        };
        hub.register(hub.alarm.as_raw_fd(), ALARM).map(|()| hub)
    }

    /// Makes the calls that it accepts subject to the faults in force.
    pub fn join(&mut self, network: Network) {
        self.network = Some(network);
    }

    /// Lets other threads cause a `Watched`. A hub can have only one.
    pub fn waker(&self) -> io::Result<mio::Waker> {
        mio::Waker::new(self.poll.registry(), WATCHED)
    }

    fn register(&self, descriptor: RawFd, token: Token) -> io::Result<()> {
        self.poll.registry().register(&mut SourceFd(&descriptor), token, Interest::READABLE)
    }

    pub fn watch(&self, source: &impl AsRawFd) -> io::Result<()> {
        self.register(source.as_raw_fd(), WATCHED)
    }

    pub fn listen(&mut self, address: SocketAddrV4) -> io::Result<()> {
        let socket = socket::listen_when_free(address).map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => io::Error::other(format!(
                "port {} on {} is taken by another program. `ss -ltnp` names it; end it, or give the instance \
                 another number (SAPSYSTEM)",
                address.port(),
                address.ip()
            )),
            _ => io::Error::other(format!("cannot listen on {address}: {error}")),
        })?;
        socket.set_nonblocking(true)?;
        self.register(socket.as_raw_fd(), Token(FIRST_LISTENER + self.listeners.len()))?;
        self.listeners.push((socket, address));
        Ok(())
    }

    /// Begins to connect. `Opened` or `Closed` follows.
    pub fn dial(&mut self, source: Ipv4Addr, address: SocketAddrV4) -> Result<LinkId, LinkError> {
        let socket = socket::caller(Some(source), address)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error.into()),
            _ => {}
        }
        let handshake = Handshake::new(Side::Caller, &self.secret, address)?;
        let opening = handshake.opening();
        let id = self.add(Stream::Socket(socket), Some(handshake), true)?;
        if let Some(greeting) = opening {
            self.send(id, &greeting);
        }
        Ok(id)
    }

    /// A link to a child that is about to be forked. It needs no handshake.
    pub fn pair(&mut self) -> io::Result<(LinkId, Channel)> {
        let (ours, theirs) = Stream::pair()?;
        Ok((self.add(ours, None, true)?, Channel::over(theirs, Vec::new())))
    }

    fn add(&mut self, stream: Stream, handshake: Option<Handshake>, announced: bool) -> io::Result<LinkId> {
        self.generation = self.generation.wrapping_add(1);
        let id = LinkId { slot: self.links.vacant_key() as u32, generation: self.generation };
        stream.register(self.poll.registry(), Token(id.slot as usize))?;
        if handshake.is_some() {
            self.strangers.push_back((Instant::now() + HANDSHAKE_TIMEOUT, id));
        }
        self.links.insert(Link {
            stream,
            generation: id.generation,
            handshake: handshake.map(Box::new),
            announced,
            inbox: Vec::new(),
            outbox: Vec::new(),
            wants_writable: false,
            path: None,
        });
        Ok(id)
    }

    fn link(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(id.slot as usize).filter(|link| link.generation == id.generation)
    }

    fn remove(&mut self, id: LinkId) -> Option<Link> {
        self.link(id)?;
        let link = self.links.remove(id.slot as usize);
        link.stream.deregister(self.poll.registry());
        if link.handshake.is_some() {
            self.strangers.retain(|(_, stranger)| *stranger != id);
        }
        Some(link)
    }

    /// No `Closed` follows.
    pub fn close(&mut self, id: LinkId) {
        self.remove(id);
    }

    /// Hands a link over to a thread.
    pub fn detach(&mut self, id: LinkId, send_timeout: Duration) -> Option<Channel> {
        let link = self.remove(id)?;
        let socket = link.stream.socket()?;
        socket.set_nonblocking(false).ok()?;
        socket.set_write_timeout(Some(send_timeout)).ok()?;
        Some(Channel::over(link.stream, link.inbox))
    }

    /// A failure shows as a later `Closed`.
    pub fn send(&mut self, id: LinkId, message: &impl Serialize) {
        let Some(link) = self.link(id) else { return };
        if link.path.as_mut().is_some_and(|path| !path.is_clear(Direction::Outbound)) {
            let mut bytes = Vec::new();
            return match frame::encode(message, &mut bytes) {
                Ok(()) => self.hold(id, Direction::Outbound, bytes),
                Err(error) => self.fail(id, &error),
            };
        }
        match frame::encode(message, &mut link.outbox) {
            Err(error) => self.fail(id, &error),
            Ok(()) if link.outbox.len() > MAX_OUTBOX_BYTES => self.fail(id, &LinkError::TimedOut),
            Ok(()) if link.wants_writable => {}
            Ok(()) => self.flush(id),
        }
    }

    #[cold]
    fn hold(&mut self, id: LinkId, direction: Direction, bytes: Vec<u8>) {
        let Some(path) = self.link(id).and_then(|link| link.path.as_mut()) else { return };
        if path.hold(direction, bytes) > MAX_OUTBOX_BYTES {
            return self.fail(id, &LinkError::TimedOut);
        }
        if !self.holding.contains(&id) {
            self.holding.push(id);
        }
    }

    /// Lets through what was held back long enough.
    #[cold]
    fn release_due<M: DeserializeOwned>(&mut self, out: &mut Vec<HubEvent<M>>) {
        let now = Instant::now();
        for id in self.holding.clone() {
            if self.link(id).and_then(|link| link.path.as_ref()).is_some_and(|path| path.is_given_up(now)) {
                self.fail(id, &LinkError::Lost);
            }
            while let Some(link) = self.link(id)
                && let Some(bytes) = link.path.as_mut().and_then(|path| path.take_due(Direction::Inbound, now))
            {
                link.inbox.extend(&bytes);
                if let Err(error) = if bytes.is_empty() { Err(LinkError::Closed) } else { self.take_frames(id, out) } {
                    self.fail(id, &error);
                }
            }
            while let Some(link) = self.link(id)
                && let Some(bytes) = link.path.as_mut().and_then(|path| path.take_due(Direction::Outbound, now))
            {
                link.outbox.extend(bytes);
                self.flush(id);
            }
        }
    }

    /// When something that is held back may be due.
    fn next_release(&mut self) -> Option<Instant> {
        let mut next = None;
        self.holding.retain(|id| {
            let link = self.links.get(id.slot as usize).filter(|link| link.generation == id.generation);
            let look = link.and_then(|link| link.path.as_ref()?.next_look(Instant::now()));
            next = next.into_iter().chain(look).min();
            look.is_some()
        });
        next
    }

    fn flush(&mut self, id: LinkId) {
        let Some(link) = self.link(id) else { return };
        let mut sent = 0;
        while sent < link.outbox.len() {
            match link.stream.write(&link.outbox[sent..]) {
                Ok(more) => sent += more,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return self.fail(id, &error.into()),
            }
        }
        link.outbox.drain(..sent);
        // Asking for writability all the time would wake this process whenever its peer reads.
        if link.wants_writable == link.outbox.is_empty() {
            link.wants_writable = !link.wants_writable;
            let Link { stream, wants_writable, .. } = &self.links[id.slot as usize];
            if let Err(error) = stream.watch_writable(self.poll.registry(), Token(id.slot as usize), *wants_writable) {
                self.fail(id, &error.into());
            }
        }
    }

    fn fail(&mut self, id: LinkId, error: &LinkError) {
        tracing::debug!(link = id.slot, "link ends: {error}");
        let Some(link) = self.remove(id) else { return };
        if link.handshake.is_some() {
            self.refuse(&link, error);
        }
        if link.announced {
            self.failed.push(id);
        }
    }

    /// Lets both ends know why a handshake has failed.
    #[cold]
    fn refuse(&mut self, link: &Link, error: &LinkError) {
        let (Some(greeting), Some(socket)) = (Greeting::refusal(error), link.stream.socket()) else { return };
        let mut bytes = Vec::new();
        let peer = socket.peer_addr().ok().and_then(|peer| peer.as_socket_ipv4());
        if !link.announced && frame::encode(&greeting, &mut bytes).is_ok() {
            let _ = socket.send_with_flags(&bytes, libc::MSG_NOSIGNAL);
        }
        let refusal = format!("no connection with {}: {error}", peer.map_or(Ipv4Addr::UNSPECIFIED, |peer| *peer.ip()));
        if refusal != self.last_refusal {
            tracing::error!("{refusal}");
            self.last_refusal = refusal;
        }
    }

    /// Waits until something happens, but not beyond `until`, and appends what happened.
    pub fn wait<M: DeserializeOwned>(&mut self, until: Option<Instant>, out: &mut Vec<HubEvent<M>>) -> io::Result<()> {
        let stranger = self.strangers.front().map(|(deadline, _)| *deadline);
        let release = self.next_release();
        let is_near = release.is_some_and(|due| due.saturating_duration_since(Instant::now()) <= WAKING_TIME);
        let wake_for_release = release.filter(|_| !is_near).map(|due| due - WAKING_TIME);
        if let Some(until) = [until, stranger, wake_for_release].into_iter().flatten().min() {
            self.alarm.ring_by(until)?;
        }
        let timeout = (is_near || !self.ready.is_empty() || !self.failed.is_empty()).then_some(Duration::ZERO);
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        self.ready.extend(self.events.iter().map(|event| (event.token(), event.is_read_closed() || event.is_error())));
        let mut ready = std::mem::take(&mut self.ready);
        // A token stays ready if its turn has ended before all was read.
        ready.retain(|&(token, hung_up)| match token.0.checked_sub(FIRST_LISTENER) {
            Some(listener) => self.accept(listener),
            None if token == ALARM => {
                self.alarm.has_rung();
                false
            }
            None if token == WATCHED => {
                out.push(HubEvent::Watched);
                false
            }
            None => self.serve(token.0, hung_up, out),
        });
        self.ready = ready;
        if !self.holding.is_empty() {
            self.release_due(out);
        }
        while let Some(&(deadline, id)) = self.strangers.front()
            && (self.strangers.len() > MAX_STRANGERS || deadline <= Instant::now())
        {
            self.fail(id, &LinkError::TimedOut);
        }
        out.extend(self.failed.drain(..).map(HubEvent::Closed));
        Ok(())
    }

    /// Says whether more callers may be waiting.
    fn accept(&mut self, listener: usize) -> bool {
        for _ in 0..READS_IN_A_ROW {
            let (socket, address) = &self.listeners[listener];
            let added = match socket.accept() {
                Ok((socket, caller)) => Handshake::new(Side::Listener, &self.secret, *address).and_then(|handshake| {
                    let id = self.add(Stream::Socket(socket), Some(handshake), false)?;
                    if let (Some(network), Some(caller)) = (&self.network, caller.as_socket_ipv4()) {
                        self.links[id.slot as usize].path = network.path_from(*caller.ip()).map(Box::new);
                    }
                    Ok(())
                }),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) => Err(error.into()),
            };
            if let Err(error) = added {
                tracing::warn!("cannot accept a connection: {error}");
                // Most likely the descriptors have run out.
                let Some(&(_, oldest)) = self.strangers.front() else { return false };
                self.fail(oldest, &error);
            }
        }
        true
    }

    /// Says whether there may be more to read.
    fn serve<M: DeserializeOwned>(&mut self, slot: usize, hung_up: bool, out: &mut Vec<HubEvent<M>>) -> bool {
        let Some(link) = self.links.get(slot) else { return false };
        let id = LinkId { slot: slot as u32, generation: link.generation };
        if link.wants_writable {
            self.flush(id);
        }
        for _ in 0..READS_IN_A_ROW {
            let Some(link) = self.links.get_mut(slot) else { return false };
            let is_held = link.path.as_mut().is_some_and(|path| !path.is_clear(Direction::Inbound));
            let taken = match link.stream.read(&mut self.scratch) {
                Ok(read) if is_held => {
                    self.hold(id, Direction::Inbound, self.scratch[..read].to_vec());
                    if read == 0 {
                        return false;
                    }
                    Ok(read)
                }
                Ok(0) => Err(LinkError::Closed),
                Ok(read) => {
                    link.inbox.extend_from_slice(&self.scratch[..read]);
                    self.take_frames(id, out).map(|()| read)
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) => Err(error.into()),
            };
            match taken {
                // A short read has emptied the stream; asking again would cost a system call.
                Ok(read) if read < READ_BYTES && !hung_up => return false,
                Ok(_) => {}
                Err(error) => {
                    self.fail(id, &error);
                    return false;
                }
            }
        }
        true
    }

    fn take_frames<M: DeserializeOwned>(&mut self, id: LinkId, out: &mut Vec<HubEvent<M>>) -> Result<(), LinkError> {
        while let Some(link) = self.link(id) {
            let Some(handshake) = &mut link.handshake else {
                let mut taken = 0;
                while let Some((message, size)) = frame::decode(&link.inbox[taken..], frame::MAX_BYTES)? {
                    out.push(HubEvent::Message(id, message));
                    taken += size;
                }
                link.inbox.drain(..taken);
                break;
            };
            let Some((greeting, size)) = frame::decode(&link.inbox, frame::MAX_HANDSHAKE_BYTES)? else { break };
            link.inbox.drain(..size);
            let progress = handshake.receive(greeting)?;
            if progress.done {
                link.handshake = None;
                link.announced = true;
                self.strangers.retain(|(_, stranger)| *stranger != id);
                out.push(HubEvent::Opened(id));
            }
            if let Some(reply) = progress.reply {
                self.send(id, &reply);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn await_events(hub: &mut Hub, count: usize) -> Vec<HubEvent<String>> {
        let (deadline, mut events) = (Instant::now() + Duration::from_secs(60), Vec::new());
        while events.len() < count && Instant::now() < deadline {
            hub.wait(Some(deadline), &mut events).unwrap();
        }
        events
    }

    #[test]
    fn the_link_to_a_child_carries_more_than_a_pipe_holds_and_tells_of_its_end() {
        let mut hub = Hub::new(&Secret::generate().unwrap()).unwrap();
        let (link, mut child) = hub.pair().unwrap();
        assert!(matches!(child.receive::<String>(Some(Duration::ZERO)), Err(LinkError::TimedOut)));
        let echo = std::thread::spawn(move || {
            for timeout in [None, Some(Duration::from_secs(60))] {
                let text: String = child.receive(timeout).unwrap();
                child.send(&text).unwrap();
            }
        });
        let long = "x".repeat(1 << 20);
        hub.send(link, &long);
        assert!(matches!(&await_events(&mut hub, 1)[..], [HubEvent::Message(_, text)] if *text == long));
        hub.send(link, &long);
        let events = await_events(&mut hub, 2);
        assert!(matches!(&events[..], [HubEvent::Message(_, text), HubEvent::Closed(_)] if *text == long));
        echo.join().unwrap();
    }
}
