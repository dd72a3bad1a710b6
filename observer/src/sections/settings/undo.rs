//! The commands that set a link's controls back.

use crate::model::facts::diff::Change;
use crate::model::network::Network;
use crate::model::network::control::{Control, entries};
use crate::model::network::name::Name;
use crate::model::network::section::SETTINGS;
use crate::model::owners;
use crate::model::pair::Pair;
use crate::model::undo::shell::{Step, word};

/// Returns the steps, each with the index of its change.
pub(super) fn steps(changes: &[(&Name, &Change)], accepted: &Network) -> Vec<(usize, Step)> {
    let mut steps: Vec<(Control, usize, Step)> = Vec::new();
    for (index, (fact, change)) in changes.iter().enumerate() {
        if let Some((link, control)) = Control::split(fact) {
            let detail =
                accepted.section_fact(SETTINGS, fact).and_then(|value| value.detail.as_deref());
            let own = set_back(
                control,
                &word(link),
                change.texts().map(Option::unwrap_or_default),
                detail,
            );
            steps.extend(own.into_iter().map(|step| (control, index, step)));
        }
    }
    steps.sort_by_key(|(control, ..)| *control);
    steps.into_iter().map(|(_, index, step)| (index, step)).collect()
}

fn set_back(control: Control, link: &str, texts: Pair<&str>, detail: Option<&str>) -> Vec<Step> {
    let Pair { old, new } = texts;
    let is_default = |text: &str| Some(text) == control.default_text();
    let leave = |why: &str| vec![Step::Leave(format!("{why}; it was `{old}`"))];
    let set_link = |words: &str| vec![Step::Run(format!("ip link set dev {link} {words}"))];
    match control {
        Control::Filters => filters(link, texts),
        Control::Qdisc if old.starts_with("default,") || new.starts_with("default,") => {
            leave("the kernel's own root qdisc cannot be deleted")
        }
        Control::Qdisc if !is_default(old) && detail.is_none() => {
            leave("netdrift does not know all of that queue's options, classes and filters")
        }
        // `tc qdisc replace` would keep the options that it is not given.
        Control::Qdisc => {
            let delete = (!is_default(new)).then(|| format!("tc qdisc del dev {link} root"));
            let add = detail
                .filter(|_| !is_default(old))
                .map(|words| format!("tc qdisc add dev {link} root {words}"));
            delete.into_iter().chain(add).map(Step::Run).collect()
        }
        Control::Xdp if is_default(old) => {
            set_link(&format!("{} off", new.split(' ').next().unwrap_or_default()))
        }
        Control::Xdp => leave("only its own loader can attach the program again"),
        Control::Offloads => {
            let Pair { old, new } = texts.map(entries);
            let flipped = new
                .clone()
                .filter(|entry| old.clone().all(|known| known != *entry))
                .filter_map(|entry| {
                    let (name, state) = entry.split_once(' ')?;
                    Some(format!("{name} {}", if state == "on" { "off" } else { "on" }))
                });
            let lost = old.clone().filter(|entry| new.clone().all(|known| known != *entry));
            let words: Vec<String> = flipped.chain(lost.map(str::to_owned)).collect();
            vec![Step::Run(format!("ethtool -K {link} {}", words.join(" ")))]
        }
        Control::Arp => set_link(&format!("arp {old}")),
        Control::MacInUse if old.contains(' ') => leave("a bond chooses it"),
        Control::MacInUse => set_link(&format!("address {old}")),
    }
}

/// Deletes the added filters. `tc` deletes all that share a hook and a priority, so that is done only if none of them has to stay.
fn filters(link: &str, texts: Pair<&str>) -> Vec<Step> {
    let place = |entry: &str| {
        let (start, rest) = entry.split_once(" pref ")?;
        Some(format!("{start} pref {}", rest.split(' ').next()?))
    };
    let Pair { old, new } = texts.map(|text| entries(text).collect::<Vec<&str>>());
    let added = new.iter().filter(|entry| !old.contains(entry) && !owners::is_loaders_line(entry));
    let is_free = |wanted: &String| {
        old.iter().all(|entry| {
            place(entry).map_or(owners::is_loaders_line(entry), |known| known != *wanted)
        })
    };
    let mut places: Vec<Option<String>> = added.map(|entry| place(entry).filter(is_free)).collect();
    places.dedup();
    let is_exact = !places.contains(&None) && old.iter().all(|entry| new.contains(entry));
    let commands = places
        .into_iter()
        .flatten()
        .map(|place| Step::Run(format!("tc filter del dev {link} {place}")));
    let rest = format!(
        "netdrift cannot make a filter again, nor delete one of several; they were `{}`",
        texts.old
    );
    commands.chain((!is_exact).then_some(Step::Leave(rest))).collect()
}
