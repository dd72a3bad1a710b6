//! The status page. Anyone who can scrape can see it, so beyond the findings it shows little more
//! than the metrics do: no firewall rule, and actors as `expose.actors` allows.
//!
//! This file lays the page out and writes its small cards. `findings`, `paths` and `changes` write
//! the others, `time` words times, and `html` does the markup and the escaping.

mod changes;
mod findings;
mod html;
mod paths;
mod time;

use jiff::Timestamp;

use self::findings::severity_colour;
use self::html::{BadgeColour, Html, MAX_ROWS};
use self::time::utc;
use crate::kernel::event_status::Hook;
use crate::model::findings::kind::Severity;
use crate::view::View;

const HEAD: &str = concat!(
    "<!doctype html><html lang=en><meta charset=utf-8>",
    "<meta name=viewport content='width=device-width,initial-scale=1'>",
    // An empty icon spares the browser a request for one.
    "<link rel=icon href=data:,><style>",
    include_str!("style.css"),
    "</style>",
);

pub fn render(view: &View) -> String {
    let (mut page, now) = (Html::new(HEAD), Timestamp::now());
    let host = &view.snapshot.host;
    page.text("title", format_args!("{host} netdrift"));
    page.element("header", |page| {
        page.text("h1", if host.is_empty() { "netdrift" } else { host });
        overall_state(page, view);
        page.markup("<nav><a href=metrics>Metrics</a></nav>");
    });
    page.element("main", |page| {
        learning_banner(page, view);
        findings::cards(page, view, now);
        paths::card(page, view);
        changes::card(page, view, now);
        interfaces(page, view);
        page.element("div", |page| {
            networks(page, view);
            floating(page, view);
            hooks(page, view);
        });
        summary(page, view);
    });
    page.markup(concat!(
        "<footer>netdrift ",
        env!("CARGO_PKG_VERSION"),
        ". Run the commands on the node. There, <code>netdrift why HOST:PORT</code> follows one connection, ",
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
            _ if learning_until(view).is_some() => (BadgeColour::Info, "learning".into()),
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

fn learning_until(view: &View) -> Option<Timestamp> {
    view.baseline.as_ref()?.learning_until
}

/// Says that the baseline is being learnt, since a page without findings then means little.
fn learning_banner(page: &mut Html, view: &View) {
    if let Some(until) = learning_until(view) {
        page.element("aside", |banner| {
            banner.text("b", format_args!("netdrift is learning until {}.", utc(until)));
            banner.markup("Until then, every change but an outage joins the baseline.");
        });
    }
}

fn summary(page: &mut Html, view: &View) {
    let baseline = view.baseline.as_ref();
    let baseline =
        baseline.map(|baseline| format!("{} ({})", baseline.fingerprint, baseline.state));
    let last_read = Some(view.last_read).filter(|time| *time != Timestamp::UNIX_EPOCH);
    page.element("dl", |page| {
        for (term, value) in [
            ("Fingerprint", Some(view.snapshot.fingerprint.clone())),
            ("Baseline", baseline),
            ("Last change", view.last_change.map(utc)),
            ("Last read", last_read.map(utc)),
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

    /// Renders a page with one `link_added` for each subject, all from one change.
    fn page_with_links(subjects: impl IntoIterator<Item = String>) -> String {
        let finding = |subject| {
            let cause = Cause { time: at(1), actor: process("<b>&\"") };
            let kind = "link_added".into();
            let finding =
                Finding::new(Source::Baseline, kind, Severity::Info, subject, String::new(), cause);
            let explanation = Some("run `<u>`".to_owned());
            Finding { explanation, affects: ["<s>".into()].into(), ..finding }
        };
        let mut view = View::default();
        view.checks.set_findings(Source::Baseline, subjects.into_iter().map(finding).collect());
        render(&view)
    }

    #[test]
    fn findings_are_capped_and_their_names_stay_text() {
        let page = page_with_links((0..MAX_ROWS + 7).map(|number| format!("<i>{number}")));
        assert_eq!(page.matches("<code>&lt;i&gt;").count(), MAX_ROWS);
        assert_eq!(page.matches("run <code>&lt;u&gt;</code>").count(), MAX_ROWS);
        for once in ["&lt;b&gt;&amp;&quot;", "&lt;s&gt;", "7 more findings", "accept PATTERN..."] {
            assert_eq!(page.matches(once).count(), 1, "{once}");
        }
        assert!(!page.contains("<i>"));
    }

    #[test]
    fn a_suggested_accept_names_its_subjects_and_nothing_else() {
        let page = page_with_links(["*", "--force", "$(id)"].map(String::from));
        assert!(page.contains("<code>netdrift accept '[*]' '[-]-force' '$(id)'</code>"), "{page}");
        assert!(page_with_links(["a`b".to_owned()]).contains("netdrift accept PATTERN..."));
    }
}
