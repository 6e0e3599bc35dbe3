//! The start service's web server, on port 5NN13.

use std::sync::Arc;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::metrics;
use super::supervisor::Supervisor;
use crate::landscape::Service;
use crate::link;
use crate::server::Identity;

const MAX_CONNECTIONS: usize = 64;
const WORKERS: usize = 4;

pub fn start(supervisor: Arc<Supervisor>) -> Result<()> {
    let Identity { system, instance, .. } = &supervisor.identity;
    let address = system.address(instance, Service::Http);
    let socket = link::listen(address).with_context(|| format!("cannot listen on {address}"))?;
    Ok(link::http::serve(socket.into(), MAX_CONNECTIONS, WORKERS, move |request| respond(request, supervisor.clone()))?)
}

async fn respond(request: Request<Incoming>, supervisor: Arc<Supervisor>) -> Response<Full<Bytes>> {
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
    response
}
