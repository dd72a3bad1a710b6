//! Answers one HTTP request: first checks that it is allowed, and then routes it by its path.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::auth::Access;
use super::config::Settings;
use super::connections::Connection;
use super::refusal_log::{CERTIFICATE, REQUEST};
use super::server::Server;
use super::{allow, headers};

type Response = hyper::Response<Full<Bytes>>;

const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
/// The status page's Content-Security-Policy. Even if a name got past the HTML escaping, it could
/// run no script and load nothing.
const PAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                           base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Answers a request. `client_names` are the subject alternative names in the client's certificate.
pub async fn respond(
    request: Request<Incoming>,
    connection: &Connection,
    client_names: &[String],
    server: &Server,
) -> Response {
    let settings = server.config.current();
    let mut response =
        match check_access(&request, connection, client_names, &settings, server).await {
            None => content(&request, connection, server),
            Some(refusal) => refusal,
        };
    headers::add(&settings.headers, response.headers_mut());
    response
}

/// Checks the client's address, the certificate's names, the rate limit and the password. Returns
/// the refusal, or `None` if the request may pass.
async fn check_access(
    request: &Request<Incoming>,
    connection: &Connection,
    client_names: &[String],
    settings: &Settings,
    server: &Server,
) -> Option<Response> {
    let client = connection.peer().address;
    if !(settings.authenticates()
        || server.allowed.contains(client)
        || server.site.has_address(client))
    {
        server.refusals.note(REQUEST, client, "it is not private, and no --web.allow has it");
        return Some(refusal(StatusCode::FORBIDDEN, allow::REFUSAL));
    }
    let allowed = settings.tls.as_ref().and_then(|tls| tls.allowed_names.as_ref());
    if allowed.is_some_and(|allowed| !client_names.iter().any(|name| allowed.contains(name))) {
        let cause = format!("client_allowed_sans has none of its names, {client_names:?}");
        server.refusals.note(CERTIFICATE, client, &cause);
        return Some(refusal(StatusCode::FORBIDDEN, "This certificate is not allowed\n"));
    }
    if let Some(Err(wait)) =
        settings.rate.map(|rate| server.rate_limiter.take(rate, Instant::now()))
    {
        return Some(too_many("Too many requests\n", wait));
    }
    let authorization = request.headers().get(header::AUTHORIZATION);
    let queue = &connection.peer().password_checks;
    match server.passwords.check(settings.users.clone()?, authorization, queue).await {
        Access::Allowed => None,
        Access::Refused => {
            let response = refusal(StatusCode::UNAUTHORIZED, "Wrong user or password\n");
            Some(with_header(response, header::WWW_AUTHENTICATE, "Basic realm=\"netdrift\""))
        }
        Access::TooManyAttempts => Some(too_many("Too many logins at once\n", Duration::ZERO)),
    }
}

fn too_many(body: &'static str, wait: Duration) -> Response {
    let mut response = refusal(StatusCode::TOO_MANY_REQUESTS, body);
    response.headers_mut().insert(header::RETRY_AFTER, (wait.as_secs() + 1).into());
    response
}

fn content(request: &Request<Incoming>, connection: &Connection, server: &Server) -> Response {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let response = refusal(StatusCode::METHOD_NOT_ALLOWED, "This server is read-only\n");
        return with_header(response, header::ALLOW, "GET, HEAD");
    }
    let site = &server.site;
    match request.uri().path() {
        "/metrics" => response(StatusCode::OK, METRICS, connection.charge(site.metrics())),
        "/" => {
            let page = response(StatusCode::OK, HTML, connection.charge(site.page().into()));
            with_header(page, header::CONTENT_SECURITY_POLICY, PAGE_POLICY)
        }
        "/-/healthy" if site.healthy() => text(StatusCode::OK, "Healthy\n"),
        "/-/healthy" => text(StatusCode::SERVICE_UNAVAILABLE, "Not healthy\n"),
        "/-/ready" if site.ready() => text(StatusCode::OK, "Ready\n"),
        "/-/ready" => text(StatusCode::SERVICE_UNAVAILABLE, "Not ready\n"),
        _ => refusal(StatusCode::NOT_FOUND, "Not found; try /, /metrics, /-/healthy or /-/ready\n"),
    }
}

fn response(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let response = with_header(response, header::CONTENT_TYPE, content_type);
    let response = with_header(response, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    with_header(response, header::CACHE_CONTROL, "no-store")
}

fn text(status: StatusCode, body: &'static str) -> Response {
    response(status, TEXT, body.into())
}

/// Builds an error response that also closes the connection, so that a refused client does not
/// count against `MAX_CONNECTIONS`.
fn refusal(status: StatusCode, body: &'static str) -> Response {
    with_header(text(status, body), header::CONNECTION, "close")
}

fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    let value = HeaderValue::from_static(value);
    response.headers_mut().insert(name, value);
    response
}
