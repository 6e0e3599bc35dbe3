//! The start service's web server, on port 5NN13. Any local user can reach it, so all about it is bounded.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::metrics;
use super::supervisor::Supervisor;
use crate::landscape::Service;
use crate::server::Identity;

/// Beyond this many, the oldest is dropped, so that idle ones cannot lock others out.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 16 << 10;
const WORKERS: usize = 4;

pub fn start(supervisor: Arc<Supervisor>) -> Result<()> {
    let Identity { system, instance, .. } = &supervisor.identity;
    let address = system.address(instance, Service::Http);
    let socket = crate::link::listen(address).with_context(|| format!("cannot listen on {address}"))?;
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(WORKERS).build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(socket.into()) })?;
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept(listener, supervisor)))?;
    Ok(())
}

async fn accept(listener: TcpListener, supervisor: Arc<Supervisor>) {
    let mut connections: Vec<JoinHandle<_>> = Vec::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            connections.remove(0).abort();
        }
        let supervisor = supervisor.clone();
        let service = hyper::service::service_fn(move |request| respond(request, supervisor.clone()));
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        connections.push(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
    }
}

async fn respond(request: Request<Incoming>, supervisor: Arc<Supervisor>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, text) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => {
            match tokio::task::spawn_blocking(move || metrics::render(&supervisor)).await {
                Ok(text) => (StatusCode::OK, text),
                Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
            }
        }
        (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n".into()),
        _ => (StatusCode::NOT_FOUND, "There is only /metrics.\n".into()),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    Ok(response)
}
