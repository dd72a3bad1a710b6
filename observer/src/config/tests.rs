//! Tests which spellings the config takes, and how it explains the mistakes that it refuses.

use std::time::Duration;

use super::settings::Config;

const CLEAN: &str = r#"[debounce]
max = "90s"

[ignore]
interfaces = ["tailscale*"]
addresses = ["2001:db8:a::/48", "198.51.100.7/32"]
tables = [52]

[[network]]
name = "docker"
cidr = "172.17.0.0/16"

[[floating]]
name = "ingress"
address = "192.0.2.100"
mode = "shared"
"#;

const WATCHED: &str = r#"[watch]
paths = ["10.20.0.5", "10.30.0.0/16"]
sysctls = ["net.core.somaxconn", "net.ipv4.conf.eth0/7.arp_filter"]

[ignore]
sections = ["dns"]
"#;

fn parse(text: &str) -> Config {
    Config::parse(text.as_bytes(), "config.toml").unwrap()
}

fn refusal(text: &str) -> String {
    Config::parse(text.as_bytes(), "config.toml").unwrap_err().to_string()
}

#[test]
fn an_empty_file_gives_the_defaults() {
    let config = parse("");
    assert_eq!(config, Config::default());
    assert_eq!(
        (config.timing.quiet, config.timing.max),
        (Duration::from_millis(250), Duration::from_secs(2))
    );
    assert_eq!((config.settle, config.accept_after), (Duration::from_secs(600), None));
}

#[test]
fn a_file_as_people_save_and_type_it_reads_as_the_clean_one() {
    let clean = parse(CLEAN);
    assert_eq!(clean.timing.max, Duration::from_secs(90));
    for (from, to) in [
        ("[debounce]", "\u{feff}[debounce]"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("max = ", "\u{a0}\u{a0}max\u{a0}= "),
        ("90s", "1m30s"),
        ("90s", " 1m 30s "),
        ("90s", "1.5 Minutes"),
        ("2001:db8:a::", "2001:DB8:A:0::1"),
        ("198.51.100.7/32", "198.51.100.7"),
        ("172.17.0.0/16", " 172.17.0.1 / 16 "),
        ("172.17.0.0/16", "172.17.0.0/255.255.0.0"),
        ("192.0.2.100", "192.0.2.100/24"),
        ("\"docker\"", "\" docker \""),
        ("tailscale*", "tailscale* "),
        ("shared", "Shared"),
        ("52", "\"52\""),
    ] {
        assert_eq!(parse(&CLEAN.replace(from, to)), clean, "{from:?} typed as {to:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Config::parse(&utf16, "config.toml").unwrap(), clean);
    let big_endian: Vec<u8> = utf16.chunks(2).flat_map(|unit| [unit[1], unit[0]]).collect();
    assert_eq!(Config::parse(&big_endian, "config.toml").unwrap(), clean);
}

#[test]
fn a_path_or_a_sysctl_as_other_tools_write_it_reads_as_the_clean_one() {
    for (from, to) in [
        ("10.20.0.5", "10.20.0.5/32"),
        ("10.20.0.5", "10.20.0.5/24"),
        ("10.30.0.0/16", "10.30.0.0/255.255.0.0"),
        ("net.core.somaxconn", "net/core/somaxconn"),
        ("net.core.somaxconn", "/proc/sys/net/core/somaxconn"),
        ("net.ipv4.conf.eth0/7.arp_filter", "net/ipv4/conf/eth0.7/arp_filter"),
        ("dns", " DNS"),
    ] {
        assert_eq!(parse(&WATCHED.replace(from, to)), parse(WATCHED), "{from:?} typed as {to:?}");
    }
}

#[test]
fn a_path_a_sysctl_or_a_section_that_cannot_be_watched_is_refused() {
    for (from, to, words) in [
        ("10.20.0.5", "db.example.com", "looks no names up"),
        ("10.20.0.5", "0.0.0.0/0", "always watched"),
        ("10.20.0.5", "fe80::1", "is link-local"),
        ("10.20.0.5", "224.0.0.18", "not the address of a host"),
        ("net.core.somaxconn", "net.core.somaxconn = 4096", "with no value"),
        ("net.core.somaxconn", "vm.swappiness", "under `net.`"),
        ("net.core.somaxconn", "net/../kernel/hostname", "under `net.`"),
        ("dns", "sysctls", "did you mean `sysctl`?"),
    ] {
        let message = refusal(&WATCHED.replace(from, to));
        assert!(message.contains(words), "{to}: {message}");
    }
}

#[test]
fn an_accept_rule_that_would_not_do_what_it_seems_to_is_refused() {
    let clean =
        "[[accept]]\nlogin = \"deploy\"\nsubjects = [\"* mtu\"]\n[expose]\nactors = \"full\"";
    assert_eq!(parse(&clean.replace("* mtu", " *  mtu ")), parse(clean));
    for (from, to, words) in [
        ("login = \"deploy\"", "", "needs a `login`, a `unit` or a `value`"),
        ("subjects = [\"* mtu\"]", "value = 9000", "a rule with a `value` needs `subjects`"),
        ("login = \"deploy\"", "value = \" \"", "the value is empty"),
        ("login = \"deploy\"", "value = \"9*\"", "cannot be a pattern"),
        ("login = \"deploy\"", "value = [9000]", "expected one value in quotes"),
        ("login", "comm", "unknown key `comm`"),
        ("deploy", "deploy*", "not one exact name"),
        ("deploy", "deploy, ansible", "not one exact name"),
        ("deploy", "", "1 to 255 bytes"),
        ("[\"* mtu\"]", "[]", "would accept nothing"),
        ("[\"* mtu\"]", "\"* mtu\"", "write a list"),
        ("[[accept]]", "[accept]", "write [[accept]]"),
        ("full", "ful", "did you mean `full`?"),
    ] {
        let message = refusal(&clean.replace(from, to));
        assert!(message.contains(words), "{to}: {message}");
    }
}

#[test]
fn accept_after_takes_nothing_that_may_be_meant_as_off() {
    let config = |value: &str| format!("[baseline]\naccept_after = {value}");
    let off = "0 0.0 -1 24 false inf '0' '0s' '0h0m' 'PT0S' '-1s' '' 'off' 'none' 'infinity'";
    for value in off.split(' ') {
        let message = refusal(&config(value));
        assert!(message.lines().next().unwrap().contains("\"never\""), "{value}: {message}");
    }
    assert!(refusal(&config("'1M'")).contains("minutes or months"));
    assert_eq!(parse(&config("'Never'")).accept_after, None);
    assert_eq!(parse(&config("'1m'")).accept_after, Some(Duration::from_secs(60)));
}

#[test]
fn another_encoding_is_refused_with_its_line() {
    let error = Config::parse(b"[debounce]\n# caf\xe9\n", "config.toml").unwrap_err().to_string();
    assert_eq!(error, "config.toml: line 2 is not UTF-8; save the file as UTF-8");
}

#[test]
fn a_hint_is_true_or_there_is_none() {
    for (text, hint) in [
        ("[baseline]\naccept_after = \"off\"", Some("write \"never\"")),
        ("[baseline]\naccept_after = false", Some("write \"never\"")),
        ("[baseline]\naccept_after = no\nsettle = 5", Some("write \"never\"")),
        ("[baseline]\naccept_after = true", None),
        ("[baseline]\nsettle = \"off\"", None),
        ("[baseline]\nsettle = soon", None),
        ("[baseline]\nsettle = \"soon\" # isn’t it", None),
        ("[require]\nbridge = true\nbridge = true", None),
        ("[require]\nbridge = \"true\"", Some("write true, without quotes")),
        ("[require]\nbridge = No", Some("write false, without quotes")),
        ("[[network]]\ninterface = on\nname = \"x\"", Some("did you mean \"on\", in quotes?")),
        ("[nomad]\naddress = http://me:hunter2@localhost", None),
    ] {
        let message = refusal(text);
        let heading = message.lines().next().unwrap();
        assert_eq!(heading.split_once("; ").map(|(_, hint)| hint), hint, "{text}: {heading}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_likely_intent() {
    for (from, to, line, words) in [
        ("[debounce]", "[debounse]", 1, "did you mean `debounce`?"),
        ("interfaces", "interface", 5, "did you mean `interfaces`?"),
        ("[debounce]", "```toml\n[debounce]", 1, "Markdown"),
        ("[debounce]\n", "\n", 2, "belongs under [debounce]"),
        ("\"90s\"", "90", 2, "did you mean \"90s\"?"),
        ("\"90s\"", "90s", 2, "in quotes"),
        ("\"90s\"", "“90s”", 2, "straight quotes"),
        ("\"90s\"", "\"-5s\"", 2, "is not a duration"),
        ("max = \"90s\"", "max = \"1s\"\nquiet = \"2s\"", 2, "shorter than debounce.quiet"),
        ("[\"tailscale*\"]", "\"tailscale*\"", 5, "write a list"),
        ("[[network]]", "[network]", 9, "write [[network]]"),
        ("172.17.0.0/16", "172.17.0.0/33", 11, "0 to 32"),
        ("172.17.0.0/16", "172.17/16", 11, "did you mean `172.17.0.0/16`?"),
        ("172.17.0.0/16", "172.017.0.0/16", 11, "did you mean `172.17.0.0/16`?"),
        ("cidr = \"172.17.0.0/16\"", "", 10, "needs an `interface`"),
        ("192.0.2.100", "192.0.2.0/24", 15, "is a network"),
        ("shared", "shard", 16, "did you mean `shared`?"),
        (
            "[[floating]]",
            "[[network]]\nname = \"docker\"\ninterface = \"x\"\n[[floating]]",
            14,
            "duplicate network name",
        ),
        (
            "\"shared\"",
            "\"shared\"\n[[action]]\ncommand = [\"systemctl reload x\"]",
            18,
            "without a shell",
        ),
        (
            "\"shared\"",
            "\"shared\"\n[[action]]\ncommand = [\"x\"]\nnetworks = [\"dokcer\"]",
            19,
            "did you mean `docker`?",
        ),
    ] {
        let message = refusal(&CLEAN.replace(from, to));
        assert!(
            message.starts_with(&format!("config.toml, line {line}: ")) && message.contains(words),
            "{to}: {message}"
        );
    }
}

#[test]
fn oversized_input_is_refused_without_reading_it_all() {
    let endless = Config::load(Some("/dev/zero".as_ref())).unwrap_err().to_string();
    assert!(endless.contains("limit of 1 MiB"), "{endless}");
    let long_list = refusal(&format!("[ignore]\ntables = [{}]", "1,".repeat(251)));
    assert!(long_list.contains("limit of 250 entries in ignore.tables"), "{long_list}");
}

#[test]
fn a_file_that_was_asked_for_must_exist() {
    let error = Config::load(Some("/nonexistent/config.toml".as_ref())).unwrap_err();
    assert!(error.to_string().contains("/nonexistent/config.toml"));
}

#[test]
fn unnamed_actions_get_distinct_names() {
    let config = parse("[[action]]\ncommand = [\"/bin/sh\"]\n[[action]]\ncommand = [\"sh\"]");
    assert_eq!(
        config.actions.iter().map(|action| &action.name).collect::<Vec<_>>(),
        ["sh", "sh-2"]
    );
}

#[test]
fn the_recipes_in_the_manual_are_valid() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../docs/reference/configuration.md"
    ))
    .unwrap();
    let recipes: Vec<&str> =
        manual.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(recipes.len() >= 4);
    for recipe in recipes {
        assert_ne!(parse(recipe), Config::default());
    }
}

#[test]
fn a_key_of_the_packaged_config_never_lands_in_another_section() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/config.toml");
    let packaged = std::fs::read_to_string(path).unwrap();
    assert_eq!(parse(&packaged), Config::default());
    let mut header = "";
    for (index, line) in packaged.lines().enumerate() {
        if line.trim_start_matches('#').starts_with('[') {
            header = line;
        } else if let Some(setting) = line.strip_prefix('#').filter(|rest| rest.contains(" = ")) {
            let mut lines: Vec<&str> = packaged.lines().collect();
            lines[index] = setting;
            let edited = lines.join("\n");
            if let Some(header) = header.strip_prefix('#') {
                let message = refusal(&edited);
                let (_, sections) = message.split_once("belongs under").expect(&message);
                assert!(sections.lines().next().unwrap().contains(header), "{message}");
            } else {
                assert_eq!(parse(&edited), parse(&format!("{header}\n{setting}")), "{setting}");
            }
        }
    }
    assert!(refusal(&format!("{packaged}[ignore]")).contains("put its keys there"));
}

#[test]
fn a_set_in_a_pattern_is_negated_as_in_a_shell() {
    for pattern in ["wan[!0]", "wan[^0]"] {
        let scope = parse(&format!("ignore.interfaces = ['{pattern}']")).scope;
        assert!(scope.ignores_name("wan1") && !scope.ignores_name("wan0"), "{pattern}");
    }
}

#[test]
fn a_pasted_token_is_not_repeated() {
    for line in
        ["token = \"hunter2\"", "token = hunter2", "address = \"http://me:hunter2@localhost\""]
    {
        let message = refusal(&format!("[nomad]\n{line}"));
        assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
    }
}
