//! The status page. Anyone who can scrape can see it, so beyond the findings it shows no more than
//! the metrics do.
//!
//! This file lays the page out and writes most of its cards. `drift` writes the cards for findings
//! and recent changes, and `html` does the markup and the escaping.

mod drift;
mod html;

use jiff::Timestamp;

use self::drift::{severity_colour, utc};
use self::html::{BadgeColour, Html, MAX_ROWS};
use crate::kernel::event_status::Hook;
use crate::model::findings::kind::Severity;
use crate::view::{BaselineSummary, View};

const HEAD: &str = concat!(
    "<!doctype html><html lang=en><meta charset=utf-8>",
    "<meta name=viewport content='width=device-width,initial-scale=1'>",
    // An empty icon spares the browser a request for one.
    "<link rel=icon href=data:,><style>",
    include_str!("style.css"),
    "</style>",
);

pub fn render(view: &View) -> String {
    let mut page = Html::new(HEAD);
    let host = &view.snapshot.host;
    page.text("title", format_args!("{host} netdrift"));
    page.element("header", |page| {
        page.text("h1", if host.is_empty() { "netdrift" } else { host });
        overall_state(page, view);
        page.markup("<nav><a href=metrics>Metrics</a></nav>");
    });
    page.element("main", |page| {
        drift::findings(page, view);
        summary(page, view);
        drift::recent_changes(page, view);
        interfaces(page, view);
        page.element("div", |page| {
            networks(page, view);
            floating(page, view);
            hooks(page, view);
        });
    });
    page.markup(concat!(
        "<footer>netdrift ",
        env!("CARGO_PKG_VERSION"),
        ". On the node, <code>netdrift status --undo</code> prints what reverses the drift, ",
        "and <code>netdrift log</code> has the history.</footer>",
    ));
    page.finish()
}

/// Writes the header's badges: one for each kind of problem, or a single one if there is none.
fn overall_state(page: &mut Html, view: &View) {
    let mut badges = Vec::new();
    for &severity in Severity::ALL {
        let count: usize =
            view.checks.iter().filter_map(|(_, check)| check.open.get(&severity)).sum();
        if count > 0 {
            badges.push((severity_colour(severity), format!("{count} {severity}")));
        }
    }
    for (source, _) in view.checks.iter().filter(|(_, check)| check.error.is_some()) {
        badges.push((BadgeColour::Bad, format!("{source} check failing")));
    }
    for limit in &view.limits_exceeded {
        badges.push((BadgeColour::Warning, format!("too many {limit}")));
    }
    if badges.is_empty() {
        badges.push(match view.snapshot.fingerprint.as_str() {
            "" => (BadgeColour::Quiet, "starting".into()),
            _ if let Some(until) = view.baseline.as_ref().and_then(|it| it.learning_until) => {
                (BadgeColour::Quiet, format!("learning until {}", utc(until)))
            }
            _ => (BadgeColour::Good, "no drift".into()),
        });
    }
    let unwatched = view.network.unwatched.keys();
    badges.extend(
        unwatched.map(|section| (BadgeColour::Quiet, format!("{section} not fully watched"))),
    );
    for (colour, text) in badges {
        page.badge(colour, text);
    }
}

fn summary(page: &mut Html, view: &View) {
    let baseline = view.baseline.as_ref();
    let baseline =
        baseline.map(|BaselineSummary { fingerprint, state, learning_until, .. }| {
            let until = learning_until.map(|time| format!(" until {}", utc(time)));
            format!("{fingerprint} ({state}{})", until.unwrap_or_default())
        });
    let [ipv4, ipv6] = view.snapshot.egress.families().map(|(_, exit)| {
        exit.map(|exit| match exit.source {
            Some(source) => format!("{} from {source}", exit.device),
            None => exit.device.to_string(),
        })
    });
    let last_read = Some(view.last_read).filter(|time| *time != Timestamp::UNIX_EPOCH);
    page.element("dl", |page| {
        for (term, value) in [
            ("Fingerprint", Some(view.snapshot.fingerprint.clone())),
            ("Baseline", baseline),
            ("Last change", view.last_change.map(utc)),
            ("Last read", last_read.map(utc)),
            ("IPv4 egress", ipv4),
            ("IPv6 egress", ipv6),
            ("Bridge support", Some(view.snapshot.bridge.to_string())),
            ("Event source", Some(event_source(view))),
        ] {
            page.element("div", |page| {
                page.text("dt", term);
                page.text("dd", value.as_deref().unwrap_or("none"));
            });
        }
    });
}

fn event_source(view: &View) -> String {
    match view.events.reason {
        Some(reason) => format!("{} ({reason})", view.events.source),
        None => view.events.source.to_string(),
    }
}

fn interfaces(page: &mut Html, view: &View) {
    let links = &view.snapshot.links;
    let shown = &links[..links.len().min(MAX_ROWS)];
    let mut addresses_shown = 0;
    page.table("Interfaces", &["Name", "State", "Addresses"], shown, |row, link| {
        row.code_cell([&link.name]);
        // The metrics do not tell a link without carrier from one that is switched off.
        let (colour, state) =
            if link.usable { (BadgeColour::Good, "up") } else { (BadgeColour::Quiet, "down") };
        row.badge_cell(colour, state);
        let addresses = link.addresses.iter().take(MAX_ROWS - addresses_shown);
        addresses_shown += addresses.len();
        row.code_cell(addresses);
    });
    let addresses: usize = links.iter().map(|link| link.addresses.len()).sum();
    page.omitted(links.len() - shown.len(), "interfaces");
    page.omitted(addresses - addresses_shown, "addresses");
}

fn networks(page: &mut Html, view: &View) {
    page.table("Networks", &["Name", "State"], &view.resolved.networks, |row, network| {
        row.text("td", &network.name);
        match network.ready {
            true => row.badge_cell(BadgeColour::Good, "ready"),
            false => row.badge_cell(BadgeColour::Bad, "not ready"),
        }
    });
}

fn floating(page: &mut Html, view: &View) {
    let columns = ["Name", "Address", "Mode", "Here"];
    let floating: Vec<_> = view.resolved.all_floating().collect();
    page.table("Floating addresses", &columns, &floating, |row, state| {
        row.text("td", &state.floating.name);
        row.code_cell([state.floating.address]);
        row.text("td", state.floating.mode);
        match state.held {
            Some(true) => row.badge_cell(BadgeColour::Good, "held"),
            Some(false) => row.badge_cell(BadgeColour::Quiet, "not held"),
            None => row.badge_cell(BadgeColour::Quiet, "not visible"),
        }
    });
}

fn hooks(page: &mut Html, view: &View) {
    page.table("eBPF hooks", &["Hook", "State"], Hook::ALL, |row, hook| {
        row.text("td", hook);
        match view.events.hooks.get(hook) {
            Some(status) if status.attached => row.badge_cell(BadgeColour::Good, "attached"),
            _ => row.badge_cell(BadgeColour::Warning, "not attached"),
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attribution::actor::Cause;
    use crate::model::findings::Finding;
    use crate::model::findings::kind::Source;
    use crate::model::fixture::{at, process};

    #[test]
    fn a_failing_check_never_looks_healthy() {
        let mut view = View::default();
        std::sync::Arc::make_mut(&mut view.snapshot).fingerprint = "v1:00".into();
        assert!(render(&view).contains("no drift"));
        view.checks.fail(Source::Nomad, "the token was refused".into());
        let page = render(&view);
        assert!(page.contains("nomad check failing"));
        assert!(!page.contains("no drift") && !page.contains("token"));
    }

    #[test]
    fn findings_are_capped_and_their_names_stay_text() {
        let finding = |number| {
            let cause = Cause { time: at(1), actor: process("<b>&\"") };
            let (subject, message) = (format!("<i>{number}"), "run `<u>`".to_owned());
            Finding::new(
                Source::Baseline,
                "link_added".into(),
                Severity::Info,
                subject,
                message,
                cause,
            )
        };
        let mut view = View::default();
        view.checks.set_findings(Source::Baseline, (0..MAX_ROWS + 7).map(finding).collect());
        let page = render(&view);
        assert_eq!(page.matches("&lt;i&gt;").count(), MAX_ROWS);
        assert_eq!(page.matches("&lt;b&gt;&amp;&quot;").count(), MAX_ROWS);
        assert_eq!(page.matches("run <code>&lt;u&gt;</code>").count(), MAX_ROWS);
        assert!(page.contains("7 more findings"));
    }
}
