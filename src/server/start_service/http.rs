//! The start service's web server, on port 5NN13 and on request on a Unix socket.

use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Context, Result};
use hyper::{Method, StatusCode};

use super::supervisor::Supervisor;
use super::{metrics, sapcontrol};
use crate::server::Identity;
use crate::system::landscape::Service;
use crate::system::link;
use crate::system::link::http::{self, Limits, PLAIN};

/// A megabyte holds about 2,500 locks to remove.
const LIMITS: Limits = Limits { connections: 64, workers: 16, body_bytes: 1 << 20 };
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn start(supervisor: Arc<Supervisor>) -> Result<()> {
    let Identity { system, instance, .. } = &supervisor.identity;
    // A cluster's host has an address besides the instance's.
    let mut addresses = vec![system.instance_address(instance), *system.address(instance, Service::Control).ip()];
    addresses.dedup();
    let listen = |address| {
        let address = SocketAddrV4::new(address, system.landscape.port(instance, Service::Http));
        link::listen_when_free(address).with_context(|| format!("cannot listen on {address}"))
    };
    let local = system.unix_socket(instance).map(|path| link::listen_locally(&path));
    let sockets = addresses.into_iter().map(listen).chain(local).collect::<Result<_>>()?;
    Ok(http::serve(sockets, LIMITS, move |request, responder| match (&request.head.method, request.head.uri.path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => {
            responder.whole(StatusCode::OK, METRICS, metrics::render(&supervisor))
        }
        (_, "/metrics") => responder.whole(StatusCode::METHOD_NOT_ALLOWED, PLAIN, "Use GET.\n".into()),
        _ => sapcontrol::respond(&supervisor, request, responder),
    })?)
}
