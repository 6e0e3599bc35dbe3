//! How the lab's sockets are made.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use socket2::{Domain, Socket, Type};

fn tcp() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    // On callers too: the start services' ports lie in the range that the kernel gives to callers.
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

pub fn listen(address: SocketAddrV4) -> io::Result<Socket> {
    let socket = tcp()?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(socket)
}

/// A socket that will call from `source`. An unbound one would appear as 127.0.0.1.
pub fn caller(source: Option<Ipv4Addr>) -> io::Result<Socket> {
    let socket = tcp()?;
    if let Some(source) = source {
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::IpBindAddressNoPort, &true)?;
        socket.bind(&SocketAddrV4::new(source, 0).into())?;
    }
    Ok(socket)
}

/// Claims the addresses `127.NUMBER.*` among all labs on this machine, by binding an abstract
/// socket. The claim lasts while any process has the descriptor, and leaves no file behind.
pub fn claim_lab_number(number: u8) -> io::Result<OwnedFd> {
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("enqlab/127.{number}"))?)?;
    socket.shutdown(std::net::Shutdown::Both)?;
    Ok(socket.into())
}
