//! What this machine charges for a way before any lock is looked at: a robust mutex, or a message
//! through a chain of bare processes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::os::guarded::Guarded;
use crate::os::process::{self, Forked};
use crate::os::segment;
use crate::system::link::Stream;
use crate::tools::measure::engine::{Placement, Samples};
use crate::tools::measure::ways::WayKind;

const MESSAGE_BYTES: usize = 200;
const TIME: Duration = Duration::from_millis(100);
const WARM_UP: usize = 50;
/// A mutex is cheaper than a look at the clock.
const MUTEX_BATCH: u32 = 100;

/// A letter for each link of the way: `t` is TCP, and `p` is the two pipes of a work process. `m` is the mutex.
const CHAINS: [&str; 4] = ["m", "pttp", "t", "tt"];

/// The median time of a pair. A process of its own measures it, since only one without threads may fork.
pub fn measure(way: WayKind, placement: &Placement) -> Result<u64> {
    let _as_the_lab = placement.enter_lab()?;
    let output = Command::new("/proc/self/exe").args(["floor", CHAINS[way as usize]]).stdin(Stdio::null()).output()?;
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .with_context(|| format!("cannot measure a floor: {}", String::from_utf8_lossy(&output.stderr).trim()))
}

/// The hidden command `floor`.
pub fn serve(chain: &str) -> Result<u64> {
    ensure!(CHAINS.contains(&chain), "there is no such chain");
    if chain == "m" {
        let name = format!("enqlab.floor.{:x}", u64::from_le_bytes(crate::os::random()?));
        let mut mutex = Guarded::create(&name, 1)?;
        segment::remove_all(&name);
        return Ok(
            2 * time(|| (0..MUTEX_BATCH).try_for_each(|_| Ok(mutex.lock(TIME).map(drop)?)))? / u64::from(MUTEX_BATCH)
        );
    }
    let mut links = chain.chars().map(link).collect::<Result<Vec<_>>>()?;
    let mut children = Vec::new();
    for position in 0..links.len() {
        let [(_, left), later @ ..] = &mut links[position..] else { break };
        match process::fork()? {
            Forked::Parent { child } => children.push(child),
            Forked::Child(child) => child.run(|| {
                let ended = if let [(right, _), ..] = later { relay([left, right]) } else { echo(left) };
                ended.is_err().into()
            }),
        }
    }
    let (head, mut message) = (&mut links[0].0, [0; MESSAGE_BYTES]);
    let round_trip_ns = time(|| Ok(head.write_all(&message).and_then(|()| head.read_exact(&mut message))?));
    for child in children {
        process::kill_child(child);
        process::reap(child);
    }
    Ok(2 * round_trip_ns?)
}

fn time(mut work: impl FnMut() -> Result<()>) -> Result<u64> {
    (0..WARM_UP).try_for_each(|_| work())?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < TIME {
        let started = Instant::now();
        work()?;
        times.push(started.elapsed().as_nanos() as u64);
    }
    Ok(Samples::of_whole(times).median() as u64)
}

/// Gives the near end and the far one.
fn link(kind: char) -> Result<(Stream, Stream)> {
    if kind == 'p' {
        return Ok(Stream::pair()?);
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (far, caller) = listener.accept()?;
    ensure!(caller == near.local_addr()?, "another program has connected in between");
    near.set_nodelay(true).and_then(|()| far.set_nodelay(true))?;
    Ok((Stream::Socket(near.into()), Stream::Socket(far.into())))
}

fn receive(from: &mut Stream) -> std::io::Result<[u8; MESSAGE_BYTES]> {
    let mut message = [0; MESSAGE_BYTES];
    from.read_exact(&mut message).map(|()| message)
}

fn echo(end: &mut Stream) -> std::io::Result<()> {
    loop {
        let message = receive(end)?;
        end.write_all(&message)?;
    }
}

fn relay(sides: [&mut Stream; 2]) -> std::io::Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(2));
    for (token, side) in sides.iter().enumerate() {
        poll.registry().register(&mut SourceFd(&side.incoming().as_raw_fd()), Token(token), Interest::READABLE)?;
    }
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for Token(from) in events.iter().map(mio::event::Event::token) {
            let message = receive(sides[from])?;
            sides[1 - from].write_all(&message)?;
        }
    }
}
