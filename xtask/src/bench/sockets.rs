//! Makes many TCP connections between two nodes, and keeps them open.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Result, ensure};
use netdrift_tests::{Node, Process, Run};
use rustix::io::{FdFlags, fcntl_setfd};

const SERVICES: u16 = 20;
/// One process holds both ends of this many connections, which keeps it under the usual limit on
/// files. Each of those connections goes to another address.
const PER_HOLDER: u16 = 5000;

/// The connections and their listeners, which close when this is dropped.
pub struct Connections {
    _listeners: Vec<TcpListener>,
    _holders: Vec<Process>,
}

impl Connections {
    /// Each node opens half of the connections, to 5,000 addresses and 20 services of the other.
    /// Each node's default route must lead to the other.
    pub fn between(nodes: [&Node; 2], count: usize) -> Result<Self> {
        let (mut _listeners, mut _holders) = (Vec::new(), Vec::new());
        for ([client, server], block) in [(nodes, 64), ([nodes[1], nodes[0]], 65)] {
            server.ip(&format!("route add local 100.{block}.0.0/16 dev lo"));
            let listen = |n: u16| TcpListener::bind(("0.0.0.0", 8000 + n));
            let services: Vec<TcpListener> =
                server.enter(|| (0..SERVICES).map(listen).collect::<Result<_, _>>())?;
            for _ in 0..count / 2 / usize::from(PER_HOLDER) {
                _holders.push(hold(client, &services, Ipv4Addr::new(100, block, 0, 1))?);
            }
            _listeners.extend(services);
        }
        let found: usize = nodes[0].sh("ss -Htn | wc -l").stdout.trim().parse()?;
        ensure!(found == count, "the node has {found} connections");
        Ok(Self { _listeners, _holders })
    }
}

/// Connects from `client` to the addresses from `first` on, and leaves both ends of each connection
/// to a process that only sleeps.
fn hold(client: &Node, listeners: &[TcpListener], first: Ipv4Addr) -> Result<Process> {
    let connect = |number: u16| -> Result<[TcpStream; 2]> {
        let listener = &listeners[usize::from(number) % listeners.len()];
        let address = Ipv4Addr::from_bits(first.to_bits() + u32::from(number));
        let stream = TcpStream::connect((address, listener.local_addr()?.port()))?;
        let ends = [stream, listener.accept()?.0];
        ends.iter().try_for_each(|end| fcntl_setfd(end, FdFlags::empty()))?;
        Ok(ends)
    };
    let _ends: Vec<[TcpStream; 2]> =
        client.enter(|| (0..PER_HOLDER).map(connect).collect::<Result<_>>())?;
    Ok(Command::new("sleep").arg("infinity").start())
}
