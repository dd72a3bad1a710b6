//! The examples of each command, for both `--help` and the man pages.

/// What an example does, and its command line.
pub(super) type Example = (&'static str, &'static str);

pub(super) fn for_command(name: &str) -> &'static [Example] {
    EXAMPLES.iter().find(|(command, _)| *command == name).map_or(&[], |(_, examples)| examples)
}

/// Ends the help of the command, and of each of its subcommands, with its examples.
pub(super) fn add_to_help(command: clap::Command) -> clap::Command {
    let examples = for_command(command.get_name()).iter();
    let examples: Vec<String> =
        examples.map(|(purpose, line)| format!("  # {purpose}\n  {line}")).collect();
    let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
    let heading = *command.get_styles().get_header();
    command
        .after_help(format!("{notes}{heading}Examples:{heading:#}\n{}", examples.join("\n\n")))
        .mut_subcommands(add_to_help)
}

const EXAMPLES: &[(&str, &[Example])] = &[
    (
        "netdrift",
        &[
            ("See what is broken or has drifted, and who did it.", "netdrift status"),
            ("Find out what stops a connection.", "netdrift why db.example.com:5432"),
            ("Print the commands that undo the drift.", "netdrift status --undo"),
            ("Keep a change that was intended.", "netdrift accept 'eth0 mtu'"),
        ],
    ),
    (
        "run",
        &[
            (
                "Serve the metrics and the page to this node only.",
                "netdrift run --web.listen-address 127.0.0.1:10947",
            ),
            (
                "Let a Prometheus with a public address scrape.",
                "netdrift run --web.allow 203.0.113.7",
            ),
            ("Require TLS and a password.", "netdrift run --web.config.file /etc/netdrift/web.yml"),
        ],
    ),
    (
        "snapshot",
        &[
            ("Show the network as it was last night.", "netdrift snapshot --at 'yesterday 03:00'"),
            (
                "Save the network before maintenance, for `netdrift diff`.",
                "netdrift snapshot --json > before.json",
            ),
            ("See what a new config would leave in.", "netdrift snapshot --config new.toml"),
        ],
    ),
    (
        "diff",
        &[
            ("Compare the baseline with the present.", "netdrift diff"),
            ("Show what has changed in the last two hours.", "netdrift diff 2h now"),
            ("Compare a saved snapshot with the present.", "netdrift diff before.json now"),
            (
                "Show how this node differs from one that should be alike.",
                "ssh node-2 netdrift snapshot --json | netdrift diff --shape - now",
            ),
        ],
    ),
    (
        "status",
        &[
            ("See what is broken or has drifted, and who did it.", "netdrift status"),
            (
                "Write the undo to a file. Read it, then run it as root.",
                "netdrift status --undo > undo.sh",
            ),
            (
                "List the subjects of the open findings.",
                "netdrift status --json | jq -r '.findings[].subject'",
            ),
        ],
    ),
    (
        "why",
        &[
            ("Can this node reach its database?", "netdrift why db.example.com:5432"),
            (
                "Can a client reach a service on this node, 192.0.2.10?",
                "netdrift why --from 203.0.113.9 192.0.2.10:443",
            ),
            (
                "Can a container reach its name server?",
                "netdrift why --from 172.17.0.2 --udp 192.0.2.53:53",
            ),
        ],
    ),
    (
        "log",
        &[
            ("Show the changes of the last hour.", "netdrift log --since 1h"),
            (
                "Show what happened to one link since last night.",
                "netdrift log --device eth0 --since 'yesterday 22:00'",
            ),
            ("Show what one login has changed.", "netdrift log --by deploy"),
            ("Watch changes as they settle.", "netdrift log --since 5m --follow"),
        ],
    ),
    (
        "accept",
        &[
            ("See what would be accepted, and what would stay open.", "netdrift accept --dry-run"),
            (
                "Accept a planned change of MTUs, and nothing else.",
                "netdrift accept '* mtu' --reason 'jumbo frames for storage'",
            ),
            ("Accept what one login has changed.", "netdrift accept --by deploy"),
            ("Take back the last accept.", "netdrift accept --revert"),
        ],
    ),
    (
        "wait",
        &[
            (
                "Wait until Docker's bridge has an address.",
                "netdrift wait --interface docker0 --timeout 90s",
            ),
            (
                "Wait for an address in a subnet, as from DHCP.",
                "netdrift wait --address 10.20.0.0/16",
            ),
            ("Wait for a network that the config declares.", "netdrift wait --network storage"),
        ],
    ),
    (
        "doctor",
        &[
            ("Check the node and the daemon, and print the fixes.", "netdrift doctor"),
            (
                "Check the node against a config before you install that.",
                "netdrift doctor --config new.toml",
            ),
        ],
    ),
    (
        "check-config",
        &[
            (
                "Check the installed config, and apply it if it is valid.",
                "netdrift check-config && systemctl reload netdrift",
            ),
            ("Check another file.", "netdrift check-config new.toml"),
        ],
    ),
    (
        "generate",
        &[
            ("Install the commands' man pages.", "netdrift generate man /usr/local/share/man/man1"),
            (
                "Write the completions for bash, zsh and fish.",
                "netdrift generate completions completions",
            ),
        ],
    ),
    (
        "complete",
        &[("See what a shell would offer.", "netdrift complete 'netdrift log --device e'")],
    ),
    (
        "prepare-pod",
        &[(
            "Let the container run as the user 65534.",
            "netdrift prepare-pod --user 65534 --copy /run/netdrift/netdrift",
        )],
    ),
];
