//! The one HTTP server. Any local user can reach it, so all about it is bounded.

use std::convert::Infallible;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const CONNECTION_TIME: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 16 << 10;

/// Answers one request on each connection, in a thread of its own, for as long as the process lives.
/// Beyond `max_connections` the oldest is dropped, so that idle ones cannot lock others out.
/// `respond` may have `workers` blocking tasks at a time.
pub fn serve<R, B>(
    socket: std::net::TcpListener,
    max_connections: usize,
    workers: usize,
    respond: impl Fn(Request<Incoming>) -> R + Clone + Send + 'static,
) -> std::io::Result<()>
where
    R: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(workers).build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(socket) })?;
    let accept = async move {
        let mut connections: Vec<JoinHandle<_>> = Vec::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == max_connections {
                connections.remove(0).abort();
            }
            let respond = respond.clone();
            let service = hyper::service::service_fn(move |request| {
                let response = respond(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(HEAD_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            connections.push(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
        }
    };
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(accept)).map(drop)
}
