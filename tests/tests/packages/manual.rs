//! The man pages of the tarball, as `man` shows them at 80 columns.

use netdrift_tests::paths::TestPackages::Native;
use netdrift_tests::{Node, Run, tools};
use tempfile::TempDir;

use super::package;

fn install() -> TempDir {
    let prefix = tempfile::tempdir().unwrap();
    let mut tar = tools::command("tar");
    tar.args(["--strip-components=1", "-xf"]).arg(package(Native, ".tar.gz"));
    tar.current_dir(&prefix).succeed();
    prefix
}

#[track_caller]
fn man(prefix: &TempDir, section: &str, name: &str) -> String {
    let mut man = tools::command("man");
    man.args(["--warnings", "--manpath"]).arg(prefix.path().join("share/man"));
    let shown = man.args([section, name]).env("MANWIDTH", "80").env("LC_ALL", "C.UTF-8").succeed();
    assert_eq!(shown.stderr, "", "{name}");
    shown.stdout
}

/// The keys that may follow `header`, as the parser lists them when it refuses another.
fn real_keys(node: &Node, header: &str) -> Option<Vec<String>> {
    let file = node.write("probe.toml", format!("{header}\nzzz = 1\n"));
    let refusal = node.netdrift("check-config").arg(file).outcome().stderr;
    let (_, allowed) = refusal.split_once("`zzz`")?.1.split_once(", expected")?;
    let allowed = allowed.split(['\n', ';']).next()?;
    Some(allowed.split('`').skip(1).step_by(2).map(str::to_owned).collect())
}

#[test]
fn the_configs_page_has_an_entry_for_every_key() {
    let (node, page) = (Node::empty(), man(&install(), "5", "netdrift-config"));
    let mut count = 0;
    for table in real_keys(&node, "").unwrap() {
        let headers = [format!("[{table}]"), format!("[[{table}]]")];
        let keys = headers.iter().find_map(|header| real_keys(&node, header)).expect(&table);
        // Headings are indented less than text is.
        let mut is_about_table = false;
        let entries = page.lines().filter(|line| {
            if !line.is_empty() && !line.starts_with("    ") {
                is_about_table = line.contains(&headers[0]);
            }
            is_about_table && !line.starts_with("        ")
        });
        let words: Vec<&str> = entries.flat_map(|line| line.split([' ', ','])).collect();
        for key in keys {
            assert!(words.contains(&key.as_str()), "{table}.{key} in {page}");
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
    for markup in ["`", "](", "|--", "**"] {
        assert!(!page.contains(markup), "{markup} in {page}");
    }
}

#[test]
fn each_commands_page_has_the_examples_of_its_help() {
    let (node, prefix) = (Node::empty(), install());
    let help = |command: &str| node.netdrift(&format!("{command} --help")).succeed().stdout;
    let overview = help("");
    let listed = overview.split_once("Commands:\n").unwrap().1.lines();
    let commands = listed.map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help").chain([""]) {
        let page = man(&prefix, "1", format!("netdrift-{command}").trim_end_matches('-'));
        let (examples, see_also) =
            page.split_once("\nEXAMPLES\n").unwrap().1.split_once("\nSEE ALSO\n").unwrap();
        let help = help(command);
        let in_help = help.split_once("\nExamples:\n").unwrap().1.split_whitespace();
        let in_help: Vec<&str> = in_help.filter(|word| *word != "#").collect();
        assert!(in_help.contains(&"netdrift"), "{help}");
        assert_eq!(examples.split_whitespace().collect::<Vec<&str>>(), in_help);
        assert!(examples.lines().all(|line| line.chars().count() <= 80), "{examples}");
        assert!(see_also.contains("netdrift-config(5)"), "{page}");
    }
}
