//! Completions, typed into real shells on a terminal. Each test presses Tab and then Enter, and
//! looks at the arguments that the shell hands to the command.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use netdrift_tests::{Daemon, Node, Privilege, Run, eventually};

/// These would make the file `x`, or become other words, if a shell took them for more than text.
const ODD_LINKS: [&str; 6] = ["a$(>x)", "b`>x`", "c';>x;'", "d\";>x;\"", "e*", "f\\!{1,2}"];
const LOGIN: u32 = 4242;

#[derive(Clone, Copy)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

impl Shell {
    /// The command that starts the shell, and the line that loads the completions and puts a function
    /// in netdrift's place. That records its arguments, one call a line, with `|` after each.
    fn start(self) -> (&'static str, String) {
        let record = r#"netdrift() { printf '%s|' "$@" >> calls; echo >> calls; }"#;
        match self {
            Self::Bash => (
                "bash --norc -i",
                format!(
                    r#". /usr/share/bash-completion/bash_completion; . ./netdrift.bash; {record}; sudo() {{ "$@"; }}"#
                ),
            ),
            Self::Zsh => (
                "zsh -f -i",
                format!("fpath=($PWD $fpath); autoload compinit; compinit -u -D; {record}"),
            ),
            Self::Fish => (
                "fish --no-config -i",
                "source netdrift.fish; function netdrift; printf '%s|' $argv >> calls; echo >> calls; end".into(),
            ),
        }
    }
}

fn node() -> Node {
    let node = Node::with_uplinks();
    // The shells look for their modules and functions where Debian would install them.
    node.overlay("/usr/lib");
    node.overlay("/usr/share");
    node
}

/// A daemon whose socket is also found at the default path.
fn daemon(node: &Node) -> Daemon {
    let daemon = Daemon::on(node).events("ebpf").start();
    node.sh(&format!("mkdir /run/netdrift; ln -s {} /run/netdrift", daemon.socket().display()));
    daemon
}

/// Types each line, and asserts the arguments that it becomes. Returns all that the terminal showed.
#[track_caller]
fn assert_completes(node: &Node, shell: Shell, user: u32, cases: &[(&str, &str)]) -> String {
    let home = node.path(&format!("home-{user}"));
    node.netdrift("generate completions").arg(&home).succeed();
    fs::set_permissions(&home, fs::Permissions::from_mode(0o777)).unwrap();
    let ((command, setup), calls, screen) =
        (shell.start(), home.join("calls"), home.join("screen"));
    let start = format!(
        r#"cd "$HOME"; : > calls; PATH=/run/bin:$PATH; exec script -qfc '{command}' screen > /dev/null"#
    );
    let mut terminal = node.command("setpriv");
    terminal.args([format!("--reuid={user}"), format!("--regid={user}"), "--clear-groups".into()]);
    terminal
        .args(["sh", "-c", &start])
        .env("HOME", &home)
        .env("TERM", "vt100")
        .env("SHELL", "/bin/sh");
    let mut terminal = terminal.stdin(Stdio::piped()).spawn().unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let first = format!("{setup}\nnetdrift ready");
    for (number, (typed, expected)) in [(first.as_str(), "ready|")].iter().chain(cases).enumerate()
    {
        writeln!(keys, "{typed}").unwrap();
        eventually(typed, || read(&calls).matches('\n').count() > number);
        assert_eq!(read(&calls).lines().last(), Some(*expected), "{typed}: {}", read(&screen));
    }
    writeln!(keys, "exit").unwrap();
    terminal.wait().unwrap();
    assert!(!home.join("x").exists(), "a name was run");
    read(&screen)
}

fn offers_commands_links_actors_and_subjects(shell: Shell) {
    let node = node();
    for name in ODD_LINKS {
        node.command("ip").args(["link", "add", "name", name, "type", "bridge"]).succeed();
    }
    node.ip("link add gone0 type bridge");
    let daemon = daemon(&node);
    node.ip("link del gone0");
    node.ip_as_login(Some(LOGIN), "link set wan1 mtu 1400");
    node.command(node.ip_alias("r$(>x)"))
        .args("addr add 2001:db8:9::1/64 dev wan0 nodad".split(' '))
        .succeed();
    daemon.wait_for_finding("address_added", "2001:db8:9::1");
    node.write("home-0/saved one/before.json", "");

    let elsewhere = "netdrift accept --socket /run/none --by 42\t";
    let mut cases = vec![
        ("netdrift doc\t--j\t", "doctor|--json|"),
        ("netdrift run --events ne\t", "run|--events|netlink|"),
        ("netdrift diff saved\t\tbas\t", "diff|saved one/before.json|baseline|"),
        ("netdrift why --interface l\t", "why|--interface|lo|"),
        ("netdrift log --device go\t", "log|--device|gone0|"),
        ("netdrift log --by r\t", "log|--by|r$(>x)|"),
        ("netdrift accept --by=42\t", "accept|--by=4242|"),
        (elsewhere, "accept|--socket|/run/none|--by|42|"),
        ("netdrift accept wan1\t", "accept|wan1 mtu|"),
        ("netdrift accept 'wan1 m\t", "accept|wan1 mtu|"),
        ("netdrift accept wan0\\ 2001:db8:9\t", "accept|wan0 2001:db8:9::1/64|"),
        // This argument is a pattern, in which a bare star would match other links too.
        ("netdrift wait --interface e\t", "wait|--interface|e[*]|"),
    ];
    if let Shell::Bash = shell {
        cases.push(("sudo netdrift accept 'wan1 m\t", "accept|wan1 mtu|"));
        cases.push(("sudo netdrift log --device=a\t", "log|--device=a$(>x)|"));
    }
    let odd = ODD_LINKS.map(|name| {
        (format!("netdrift log --device {}\t", &name[..1]), format!("log|--device|{name}|"))
    });
    cases.extend(odd.iter().map(|(typed, expected)| (typed.as_str(), expected.as_str())));
    assert_completes(&node, shell, 0, &cases);
}

#[test]
fn bash_offers_commands_links_actors_and_subjects() {
    offers_commands_links_actors_and_subjects(Shell::Bash);
}

#[test]
fn zsh_offers_commands_links_actors_and_subjects() {
    offers_commands_links_actors_and_subjects(Shell::Zsh);
}

#[test]
fn fish_offers_commands_links_actors_and_subjects() {
    offers_commands_links_actors_and_subjects(Shell::Fish);
}

#[test]
fn a_stranger_is_offered_no_more_than_status_shows() {
    let node = node();
    let daemon = daemon(&node);
    node.command(node.ip_alias("earlier"))
        .args(["link", "add", "gone0", "type", "bridge"])
        .succeed();
    daemon.wait_for_finding("link_added", "gone0");
    node.ip("link del gone0");
    node.ip_as_login(Some(LOGIN), "link set wan1 mtu 1400");
    daemon.wait_for_finding("link_changed", "wan1 mtu");

    let offered = |privilege: Privilege, line: &str| {
        let listed = privilege.netdrift(&node).args(["complete", line]).succeed().stdout;
        listed.split_whitespace().map(str::to_owned).collect::<Vec<String>>()
    };
    let to_root = offered(Privilege::Root, "netdrift log --by ");
    assert!(
        ["4242", "earlier"].iter().all(|name| to_root.contains(&name.to_string())),
        "{to_root:?}"
    );
    for line in ["netdrift log --by ", "netdrift accept --by "] {
        assert_eq!(offered(Privilege::Nobody(&[]), line), ["ip"]);
    }
    let cases = [
        ("netdrift accept wan1\t", "accept|wan1 mtu|"),
        ("netdrift accept --by 42\t", "accept|--by|42|"),
        ("netdrift log --device go\t", "log|--device|go|"),
    ];
    assert_completes(&node, Shell::Bash, 65534, &cases);
}

#[test]
fn a_daemon_that_hangs_or_is_down_costs_little_time_and_no_message() {
    let node = node();
    let mut daemon = daemon(&node);
    let cases = [
        ("netdrift log --device l\t", "log|--device|lo|"),
        ("netdrift accept --by i\t", "accept|--by|i|"),
    ];
    daemon.process.pause();
    let start = Instant::now();
    let outcome = node.netdrift("complete").arg("netdrift accept --by ").succeed();
    assert!(start.elapsed() < Duration::from_secs(3));
    assert_eq!(outcome.stdout + &outcome.stderr, "");
    daemon.process.resume();
    daemon.stop();
    let screen = assert_completes(&node, Shell::Bash, 0, &cases);
    assert!(!screen.contains("daemon") && !screen.contains("netdrift:"), "{screen}");
}
