//! The routes, and the checks that every request passes.

use std::net::TcpListener;
use std::sync::Arc;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderName, HeaderValue, ORIGIN};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};

use super::access::Door;
use super::api::{Console, Forbidden};

const MAX_CONNECTIONS: usize = 256;
const WORKERS: usize = 64;
const MAX_BODY_BYTES: usize = 64 << 10;

macro_rules! assets {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}
const ASSETS: &[(&str, &str)] = assets! {
    "index.html" "icon.svg" "console.css" "main.js" "answer.js" "api.js" "dialog.js" "diagram.js" "dom.js" "faults.js"
    "format.js" "latency.js" "lessons.js" "panes.js" "path.js" "player.js" "sequence.js" "timeline.js" "views.js"
};

/// Should a user's text ever become markup, it could still neither run nor load anything.
const HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub fn serve(listener: TcpListener, door: Door, console: Arc<Console>) -> std::io::Result<()> {
    let door = Arc::new(door);
    crate::link::http::serve(listener, MAX_CONNECTIONS, WORKERS, move |request| {
        respond(request, door.clone(), console.clone())
    })
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers.into_iter().chain([(CONTENT_TYPE, HeaderValue::from_static(kind))]));
    response
}

fn as_json(status: StatusCode, value: &Value) -> Response<Full<Bytes>> {
    response(status, "application/json", value.to_string())
}

fn refusal(status: StatusCode, message: &str) -> Response<Full<Bytes>> {
    as_json(status, &json!({ "result": "error", "message": message }))
}

/// The assets hold nothing of the lab. The page comes without a token too, since it takes that out of the address bar.
fn asset(path: &str, is_admitted: bool) -> Response<Full<Bytes>> {
    let name = path.strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((_, text)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return refusal(StatusCode::NOT_FOUND, "there is no such page");
    };
    let (status, kind) = match name.rsplit('.').next() {
        Some("js") => (StatusCode::OK, "text/javascript; charset=utf-8"),
        Some("css") => (StatusCode::OK, "text/css; charset=utf-8"),
        Some("svg") => (StatusCode::OK, "image/svg+xml"),
        _ => (if is_admitted { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, "text/html; charset=utf-8"),
    };
    response(status, kind, *text)
}

async fn respond(request: Request<Incoming>, door: Arc<Door>, console: Arc<Console>) -> Response<Full<Bytes>> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header(HOST).unwrap_or_default();
    if !door.is_called(host) {
        return refusal(StatusCode::FORBIDDEN, "the console is not known by this name; use the link as it was printed");
    }
    if header(ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return refusal(StatusCode::FORBIDDEN, "another site cannot use the console");
    }
    let seat = |token: Option<&str>| console.tokens.seat(token?, &door);
    let seat = match (request.method(), request.uri().path()) {
        (&Method::POST, "/api") => seat(header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "))),
        (&Method::GET | &Method::HEAD, path) if path != "/api" => {
            let mut pairs = request.uri().query().unwrap_or_default().split('&');
            return asset(path, seat(pairs.find_map(|pair| pair.strip_prefix("token="))).is_some());
        }
        _ => return refusal(StatusCode::METHOD_NOT_ALLOWED, "use GET for the page, and POST for /api"),
    };
    let Some(seat) = seat else {
        return refusal(StatusCode::UNAUTHORIZED, "the token is wrong; open the link that `enqlab web` has printed");
    };
    let Ok(body) = Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await else {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, "the request is cut short, or longer than 64 KB");
    };
    let call = match serde_json::from_slice(&body.to_bytes()) {
        Ok(call) => call,
        Err(error) => return refusal(StatusCode::BAD_REQUEST, &format!("the request cannot be read: {error}")),
    };
    match tokio::task::spawn_blocking(move || console.answer(seat, call)).await {
        Ok(Ok(value)) => as_json(StatusCode::OK, &value),
        Ok(Err(error)) if error.is::<Forbidden>() => refusal(StatusCode::FORBIDDEN, &error.to_string()),
        Ok(Err(error)) => refusal(StatusCode::BAD_REQUEST, &format!("{error:#}")),
        Err(_) => refusal(StatusCode::INTERNAL_SERVER_ERROR, "the console is ending"),
    }
}
