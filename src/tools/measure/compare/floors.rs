//! What this machine charges for a way before any lock is looked at: a robust mutex, or a message
//! through a chain of bare processes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::os::guarded::Guarded;
use crate::os::process::{self, Forked};
use crate::os::segment;
use crate::tools::measure::engine::{Placement, Samples};
use crate::tools::measure::ways::WayKind;

const MESSAGE_BYTES: usize = 200;
const TIME: Duration = Duration::from_millis(100);
const WARM_UP: usize = 50;
/// A mutex is cheaper than a look at the clock.
const MUTEX_BATCH: u32 = 100;

/// A letter for each link of the way: `t` is TCP, and `p` is the two pipes of a work process. `m` is the mutex.
const CHAINS: [&str; 4] = ["m", "pttp", "t", "tt"];

/// One process's end of a link.
struct End {
    descriptor: RawFd,
    input: Box<dyn Read>,
    output: Box<dyn Write>,
}

impl End {
    fn new(input: impl Read + AsRawFd + 'static, output: impl Write + 'static) -> Self {
        Self { descriptor: input.as_raw_fd(), input: Box::new(input), output: Box::new(output) }
    }

    fn receive(&mut self) -> std::io::Result<[u8; MESSAGE_BYTES]> {
        let mut message = [0; MESSAGE_BYTES];
        self.input.read_exact(&mut message).map(|()| message)
    }
}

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
    let head = &mut links[0].0;
    let round_trip_ns = time(|| {
        head.output.write_all(&[0; MESSAGE_BYTES])?;
        Ok(head.receive().map(drop)?)
    });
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
fn link(kind: char) -> Result<(End, End)> {
    if kind == 'p' {
        let ((near_in, far_out), (far_in, near_out)) = (std::io::pipe()?, std::io::pipe()?);
        return Ok((End::new(near_in, near_out), End::new(far_in, far_out)));
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    let (far, caller) = listener.accept()?;
    ensure!(caller == near.local_addr()?, "another program has connected in between");
    near.set_nodelay(true).and_then(|()| far.set_nodelay(true))?;
    Ok((End::new(near.try_clone()?, near), End::new(far.try_clone()?, far)))
}

fn echo(end: &mut End) -> std::io::Result<()> {
    loop {
        let message = end.receive()?;
        end.output.write_all(&message)?;
    }
}

fn relay(sides: [&mut End; 2]) -> std::io::Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(2));
    for (token, side) in sides.iter().enumerate() {
        poll.registry().register(&mut SourceFd(&side.descriptor), Token(token), Interest::READABLE)?;
    }
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        for Token(from) in events.iter().map(mio::event::Event::token) {
            let message = sides[from].receive()?;
            sides[1 - from].output.write_all(&message)?;
        }
    }
}
