//! `netdrift why` follows one connection through the node, and says what stops it.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::client;
use super::options::{JsonOption, SocketOption};
use super::outcome::Outcome;
use super::terminal::{Cell, Tone, local_time, plain, table};
use crate::config::values::split_port;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::harm::explanation::{Answer, AnswerCause, AnswerStep, Question};
use crate::model::network::prefixes::needs_link;
use crate::model::walk::host::Transport;
use crate::model::walk::outcome::{StepResult, Verdict};
use crate::reader::Reader;
use crate::serve::protocol::{Reply, Request};
use crate::traffic;
use crate::view::View;

const DEFAULT_PORT: u16 = 443;
/// The most addresses of one name that are tried.
const MAX_ADDRESSES: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 passes; 1 blocked; 2 error; 3 unknown.")]
pub struct Options {
    /// A name or an address, with a port that defaults to 443. Write `[2001:db8::5]:5432` for IPv6.
    #[arg(value_name = "HOST[:PORT]", value_parser = parse_destination)]
    destination: (String, u16),
    /// Ask about a connection from this address: a remote client's, a workload's or one of the node's
    #[arg(long, value_name = "ADDRESS", value_parser = parse_source)]
    from: Option<IpAddr>,
    /// The link on which that connection arrives, if the node's subnets and routes do not tell
    #[arg(long, value_name = "LINK", requires = "from")]
    interface: Option<String>,
    /// Ask about UDP instead of TCP
    #[arg(long)]
    udp: bool,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

fn parse_source(text: &str) -> Result<IpAddr, String> {
    let address = text.trim().trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    address
        .map(|address| address.to_canonical())
        .map_err(|_| "give one address, with no port and no prefix length".into())
}

fn parse_destination(text: &str) -> Result<(String, u16), String> {
    let text = text.trim();
    if text.contains('/') {
        return Err(
            "give a host and a port, such as db.example.com:5432, and no URL or prefix".into()
        );
    }
    match split_port(text)? {
        ("", _) => Err("the host is missing".into()),
        (host, port) => Ok((host.to_owned(), port.unwrap_or(DEFAULT_PORT))),
    }
}

/// The addresses that a program would try, in its order.
fn addresses((host, port): &(String, u16), from: Option<IpAddr>) -> Result<Vec<SocketAddr>> {
    let found = (host.as_str(), *port).to_socket_addrs().with_context(|| {
        format!(
            "cannot resolve {host}; to check a name server, run `netdrift why --udp ADDRESS:53`"
        )
    })?;
    let mut all: Vec<SocketAddr> =
        found.map(|to| SocketAddr::new(to.ip().to_canonical(), to.port())).collect();
    all.retain(|to| from.is_none_or(|from| from.is_ipv6() == to.is_ipv6()));
    ensure!(!all.is_empty(), "{host} has no address of the same family as --from");
    for ip in all.iter().map(SocketAddr::ip).chain(from) {
        ensure!(!(ip.is_unspecified() || ip.is_multicast()), "{ip} is not the address of a host");
        ensure!(ip.is_ipv4() || !needs_link(ip), "{ip} is link-local, so no route decides its way");
    }
    all.truncate(MAX_ADDRESSES);
    Ok(all)
}

fn ask(question: Question, socket: &SocketOption) -> Result<Answer> {
    let Some(mut replies) = socket.ask_if_running(&Request::Why(question.clone()))? else {
        // With no daemon the walk is the same, but nobody knows who made a change.
        let (mut reader, scope) = (Reader::default(), Scope::default());
        let network = reader.read(&scope)?.network;
        let view = View {
            coverage: Arc::new(Coverage::new(&network, &scope)),
            network: Arc::new(network),
            ..View::default()
        };
        return traffic::answer(
            &question,
            rustix::process::geteuid().as_raw(),
            reader.firewall().as_deref(),
            &view,
        );
    };
    match replies.next()? {
        Reply::Answer(answer) => Ok(*answer),
        _ => bail!(client::other_version()),
    }
}

pub fn run(options: &Options) -> Result<Outcome> {
    let transport = if options.udp { Transport::Udp } else { Transport::Tcp };
    let link = options.interface.as_deref().map(Into::into);
    let mut answers: Vec<Answer> = Vec::new();
    for to in addresses(&options.destination, options.from)? {
        if answers.last().is_none_or(|answer| answer.verdict != Verdict::Passes) {
            answers.push(ask(
                Question { transport, from: options.from, to, link: link.clone() },
                &options.socket,
            )?);
        }
    }
    // A program gets through if any address does. Of blocked ones, that with a cause says the most.
    let rank = |answer: &&Answer| {
        (
            answer.verdict != Verdict::Passes,
            answer.verdict == Verdict::Blocked,
            answer.cause.is_none(),
            answer.from.is_none(),
        )
    };
    let answer = answers.iter().min_by_key(rank).context("there is no address")?;
    options.output.print(answer, text)?;
    Ok(match answer.verdict {
        Verdict::Passes => Outcome::Fine,
        Verdict::Blocked => Outcome::NotFine,
        Verdict::Unknown => Outcome::Unknown,
    })
}

fn text(answer: &Answer) -> String {
    let (tone, verdict, end) = match answer.verdict {
        Verdict::Passes => {
            (Tone::Good, "Passes", "Nothing on this node stops it. No packet was sent.\n")
        }
        Verdict::Blocked => (Tone::Bad, "Blocked", ""),
        Verdict::Unknown => (
            Tone::Warning,
            "Unknown",
            "The steps marked unknown decide it, and netdrift cannot judge them.\n",
        ),
    };
    let from = answer.from.map(|from| format!(" {from}")).unwrap_or_default();
    let row = |step: &AnswerStep| -> Vec<Cell> {
        let tone = match step.result {
            StepResult::Ok => Tone::Plain,
            StepResult::Blocked => Tone::Bad,
            StepResult::Unknown => Tone::Warning,
        };
        vec![plain(""), tone.cell(step.result), plain(step.layer), tone.cell(&step.detail)]
    };
    let cause = |AnswerCause { time, subject, actor, is_open }: &AnswerCause| {
        let undo = if *is_open {
            " `netdrift status --undo` has the commands that undo it, or says why it has none."
        } else {
            ""
        };
        format!("Cause: the change to {subject} at {} by {actor}.{undo}\n", local_time(*time))
    };
    let steps = table(&answer.steps.iter().map(row).collect::<Vec<Vec<Cell>>>());
    let end = answer.cause.as_ref().map_or(end.to_owned(), cause);
    format!("{}: {}{from} -> {}\n{steps}{end}", tone.paint(verdict), answer.protocol, answer.to)
}

#[cfg(test)]
mod tests {
    use super::parse_destination;

    #[test]
    fn a_destination_is_read_as_people_type_it() {
        for (typed, host, port) in [
            ("db.example.com", "db.example.com", 443),
            (" 10.20.0.5:5432 ", "10.20.0.5", 5432),
            ("2001:db8::5:80", "2001:db8::5:80", 443),
            ("[2001:db8::5]", "2001:db8::5", 443),
            ("[2001:db8::5]:80", "2001:db8::5", 80),
        ] {
            assert_eq!(parse_destination(typed), Ok((host.to_owned(), port)));
        }
        for (typed, cause) in
            [("db:0", "port"), ("db:ssh", "port"), (":80", "host"), ("https://db", "URL")]
        {
            assert!(parse_destination(typed).unwrap_err().contains(cause), "{typed}");
        }
    }
}
