//! Just enough HTTP to ask a server on a node's loopback, or from a node.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::{Node, timeout};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn get(node: &Node, port: u16, path: &str) -> io::Result<Response> {
    request(node, port, "GET", path, "", "")
}

/// Sends one request from inside `node`. Each line of `headers` must end in CRLF.
pub fn request(
    node: &Node,
    port: u16,
    method: &str,
    path: &str,
    headers: &str,
    body: &str,
) -> io::Result<Response> {
    let stream = node.enter(|| TcpStream::connect(("127.0.0.1", port)))?;
    exchange(stream, method, path, headers, body)
}

/// Sends a GET to another node. The time to connect is short, because an address that nobody holds
/// never answers.
pub fn get_at(node: &Node, address: SocketAddr, path: &str) -> io::Result<Response> {
    let stream = node.enter(|| TcpStream::connect_timeout(&address, Duration::from_millis(500)))?;
    exchange(stream, "GET", path, "", "")
}

fn exchange(
    mut stream: TcpStream,
    method: &str,
    path: &str,
    headers: &str,
    body: &str,
) -> io::Result<Response> {
    stream.set_read_timeout(Some(timeout()))?;
    // HTTP/1.0 rules out chunks, and ends the body by closing.
    let length = body.len();
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: localhost\r\n\
         Content-Length: {length}\r\n{headers}\r\n{body}"
    );
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    parse(&reply).ok_or_else(|| io::Error::other(format!("not an HTTP response: {reply:?}")))
}

/// Whether a GET gives 200.
pub fn is_ok(node: &Node, port: u16, path: &str) -> bool {
    get(node, port, path).is_ok_and(|response| response.status == 200)
}

/// Percent-encodes a query parameter's value.
pub fn encode(value: &str) -> String {
    value.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

fn parse(reply: &str) -> Option<Response> {
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some(Response {
        status: head.split(' ').nth(1)?.parse().ok()?,
        head: head.to_owned(),
        body: body.to_owned(),
    })
}
