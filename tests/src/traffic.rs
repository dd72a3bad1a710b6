//! Real connections, which are the judges of what netdrift says about traffic.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, SocketType};

use crate::Node;

/// How many of its latest connections a server keeps open.
const KEPT_CONNECTIONS: usize = 16;

/// A TCP server that sends one byte to each client. It stops when it is dropped.
pub struct Server(TcpListener);

impl Server {
    /// Listens on an address such as `0.0.0.0:80`. `[::]:80` takes both families.
    pub fn on(node: &Node, address: &str) -> Self {
        Self::with(node, address, |_| {})
    }

    /// `prepare` can set options on the socket before it is bound.
    pub fn with(node: &Node, address: &str, prepare: impl FnOnce(&OwnedFd) + Send) -> Self {
        let address: SocketAddr = address.parse().expect("an address and a port");
        let listener = node.enter(|| {
            let socket = socket(address, SocketType::STREAM);
            sockopt::set_socket_reuseaddr(&socket, true).expect("a socket");
            prepare(&socket);
            net::bind(&socket, &address)
                .and_then(|()| net::listen(&socket, 1024))
                .expect("a free port");
            TcpListener::from(socket)
        });
        let serving = listener.try_clone().expect("a free descriptor");
        std::thread::spawn(move || {
            let mut kept: VecDeque<TcpStream> = VecDeque::new();
            while let Ok((mut stream, _)) = serving.accept() {
                let _ = stream.write_all(b"!");
                kept.truncate(KEPT_CONNECTIONS - 1);
                kept.push_front(stream);
            }
        });
        Self(listener)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = net::shutdown(&self.0, net::Shutdown::Both);
    }
}

/// Answers each datagram to this address, until the test ends.
pub fn echo(node: &Node, address: SocketAddr) {
    let socket = node.enter(|| UdpSocket::bind(address)).expect("a free port");
    std::thread::spawn(move || {
        while let Ok((_, sender)) = socket.recv_from(&mut [0; 16]) {
            let _ = socket.send_to(b"!", sender);
        }
    });
}

/// Sends a datagram to each of some addresses, ten times a second, until it is dropped.
pub struct Chatter {
    _stop: mpsc::Sender<()>,
}

impl Chatter {
    pub fn new(node: &Node, addresses: &[&str]) -> Self {
        let addresses: Vec<SocketAddr> = addresses
            .iter()
            .map(|ip| (ip.parse::<IpAddr>().expect("an address"), 9).into())
            .collect();
        let socket = node.enter(|| UdpSocket::from(socket(addresses[0], SocketType::DGRAM)));
        socket.set_nonblocking(true).expect("a socket");
        let (_stop, stopped) = mpsc::channel();
        std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                addresses.iter().for_each(|address| drop(socket.send_to(b"?", address)));
            }
        });
        Self { _stop }
    }
}

fn socket(like: SocketAddr, kind: SocketType) -> OwnedFd {
    let family = if like.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    net::socket_with(family, kind, net::SocketFlags::CLOEXEC, None).expect("a free descriptor")
}

/// One attempt to get an answer.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub is_udp: bool,
    pub from: Option<IpAddr>,
    /// The source port, or 0 to leave it to the kernel.
    pub source_port: u16,
    pub to: SocketAddr,
    /// How long each of the handshake and the answer may take.
    pub patience: Duration,
}

impl Attempt {
    pub fn to(address: &str) -> Self {
        let to = address.parse().expect("an address and a port");
        Self { is_udp: false, from: None, source_port: 0, to, patience: Duration::from_millis(500) }
    }

    pub fn from(self, address: &str) -> Self {
        Self { from: Some(address.parse().expect("an address")), ..self }
    }

    /// Returns the connection if it was answered.
    pub fn make(self, node: &Node) -> Option<TcpStream> {
        let kind = if self.is_udp { SocketType::DGRAM } else { SocketType::STREAM };
        let socket = node.enter(|| socket(self.to, kind));
        let any: IpAddr = if self.to.is_ipv4() { [0_u8; 4].into() } else { [0_u8; 16].into() };
        for direction in [Timeout::Send, Timeout::Recv] {
            sockopt::set_socket_timeout(&socket, direction, Some(self.patience)).expect("a socket");
        }
        net::bind(&socket, &SocketAddr::new(self.from.unwrap_or(any), self.source_port))
            .expect("a free source");
        net::connect(&socket, &self.to).ok()?;
        // A stream reads and writes a connected UDP socket just as well.
        let mut stream = TcpStream::from(socket);
        (!self.is_udp || stream.write_all(b"?").is_ok()).then_some(())?;
        stream.read_exact(&mut [0]).ok().map(|()| stream)
    }

    /// Makes a connection that has to work, however slow the machine is. It is open until it is dropped.
    #[track_caller]
    pub fn hold(self, node: &Node) -> TcpStream {
        crate::eventually(&format!("an answer from {}", self.to), || self.make(node))
    }

    #[track_caller]
    pub fn assert_fails(self, node: &Node) {
        let answered = self.make(node).inspect(|stream| drop(stream.shutdown(Shutdown::Both)));
        assert!(answered.is_none(), "{self:?} was answered");
    }
}
