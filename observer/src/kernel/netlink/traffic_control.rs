//! Asks for the qdiscs and the filters of traffic control, and decodes what tells one from another. Counters, ids and
//! seeds vary by themselves, so only known attributes are used.

use anyhow::Result;

use super::attributes::{Decoded, Payload, array_at, attributes, nested, u32_at};
use super::constants::GET;
use super::socket::Connection;
use crate::model::event::Content;
use crate::model::facts::fingerprint::short_digest;
use crate::model::network::LinkId;
use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::traffic_control::{Filter, Hook, Loss, MAX_FILTERS, Place, Qdisc};

pub(super) const RTM_NEWQDISC: u16 = 36;
pub(super) const RTM_NEWTFILTER: u16 = 44;
/// The size of `tcmsg`.
const HEADER_BYTES: usize = 20;
const ROOT: u32 = 0xffff_ffff;
/// The parent of `ingress` and of `clsact`, and the parents of their filters.
const HOOKS: u32 = 0xffff_fff1;
const INGRESS: u32 = 0xffff_fff2;
const EGRESS: u32 = 0xffff_fff3;
const TCA_KIND: u16 = 1;
const TCA_OPTIONS: u16 = 2;
const TCA_CHAIN: u16 = 11;
const TCA_ACT_COOKIE: u16 = 6;
const PIECE_BYTES: usize = 32 * 1024;
/// The kernel gives some times in ticks of this many nanoseconds.
const TICK_NANOSECONDS: u64 = 64;

/// The fields of `tcmsg`, with the attributes that every object has.
struct Object<'a> {
    link: LinkId,
    handle: u32,
    parent: u32,
    info: u32,
    chain: u32,
    kind: Name,
    options: Option<&'a [u8]>,
}

impl<'a> Object<'a> {
    fn decode(payload: Payload<'a>) -> Decoded<Self> {
        let (header, values) = payload.split::<HEADER_BYTES>()?;
        let [link, handle, parent, info] = [4, 8, 12, 16].map(|at| u32_at(header, at).unwrap_or(0));
        let mut object =
            Self { link, handle, parent, info, chain: 0, kind: Name::default(), options: None };
        for attribute in values {
            match attribute? {
                (TCA_KIND, value) => object.kind = Name::from_c_bytes(value),
                (TCA_OPTIONS, value) => object.options = Some(value),
                (TCA_CHAIN, value) => object.chain = u32_at(value, 0)?,
                _ => {}
            }
        }
        Ok(object)
    }
}

/// Says which controls a notification is about.
pub(super) fn content(message_type: u16, payload: Payload) -> Option<Content> {
    let object = Object::decode(payload).ok()?;
    let controls: &[Control] = match message_type {
        RTM_NEWTFILTER if actions_of(&object).any(has_cookie) => return None,
        // A qdisc takes its filters with it, and no message says so.
        RTM_NEWQDISC if object.parent != HOOKS => &[Control::Qdisc, Control::Filters],
        _ => &[Control::Filters],
    };
    Some(Content::Controls(object.link, controls))
}

/// The qdiscs that somebody has added to the wanted links. The kernel can only list those of all links.
pub fn qdiscs(is_wanted: impl Fn(LinkId) -> bool) -> Result<Vec<Qdisc>> {
    let decode = |payload: Payload| {
        let object = Object::decode(payload)?;
        Ok((object.handle != 0 && is_wanted(object.link)).then(|| qdisc(&object)))
    };
    match Connection::open(PIECE_BYTES)?.list(
        RTM_NEWQDISC + GET,
        &[0; HEADER_BYTES],
        usize::MAX,
        decode,
    ) {
        // A kernel can be built without traffic control.
        Err(error)
            if error.downcast_ref().and_then(std::io::Error::raw_os_error)
                == Some(libc::EOPNOTSUPP) =>
        {
            Ok(Vec::new())
        }
        listed => listed,
    }
}

/// The filters that these qdiscs hold at the root and at the hooks of their link.
pub fn filters(qdiscs: &[Qdisc]) -> Result<Vec<Filter>> {
    let mut filters: Vec<Filter> = Vec::new();
    for Qdisc { link, handle, place, .. } in qdiscs {
        let parents: &[(Hook, u32)] = match place {
            Place::Root => &[(Hook::Root, u32::from(*handle) << 16)],
            Place::Child => &[],
            Place::Hooks { has_egress: false } => &[(Hook::Ingress, INGRESS)],
            Place::Hooks { has_egress: true } => {
                &[(Hook::Ingress, INGRESS), (Hook::Egress, EGRESS)]
            }
        };
        for (hook, parent) in parents {
            let request = [0, *link, 0, *parent, 0].map(u32::to_ne_bytes).concat();
            let decode = |payload: Payload| Ok(filter(&Object::decode(payload)?, *hook));
            filters.extend(Connection::open(PIECE_BYTES)?.list(
                RTM_NEWTFILTER + GET,
                &request,
                MAX_FILTERS,
                decode,
            )?);
        }
    }
    Ok(filters)
}

fn qdisc(object: &Object) -> Qdisc {
    let (bytes, kind) = (object.options.unwrap_or_default(), object.kind.clone());
    let place = match object.parent {
        ROOT => Place::Root,
        HOOKS => Place::Hooks { has_egress: kind.as_str() == "clsact" },
        _ => Place::Child,
    };
    let (link, handle) = (object.link, (object.handle >> 16) as u16);
    let mut qdisc = Qdisc {
        link,
        handle,
        place,
        kind,
        options: Vec::new(),
        is_complete: false,
        loss: Loss::None,
    };
    match object.kind.as_str() {
        "pfifo" | "bfifo" | "pfifo_head_drop" => {
            add_limit(&mut qdisc, Some(bytes));
            qdisc.is_complete = true;
        }
        "mq" | "noqueue" | "pfifo_fast" => qdisc.is_complete = true,
        "blackhole" => (qdisc.is_complete, qdisc.loss) = (true, Loss::All),
        "plug" => qdisc.loss = Loss::Some,
        "netem" => add_netem(&mut qdisc, bytes),
        "tbf" => add_token_bucket(&mut qdisc, bytes),
        "codel" | "fq_codel" | "pie" => add_limit(&mut qdisc, nested(bytes, 2).next()),
        "fq_pie" => add_limit(&mut qdisc, nested(bytes, 1).next()),
        "fq" => {
            add_limit(&mut qdisc, nested(bytes, 1).next());
            let rate = number(bytes, 7).filter(|rate| *rate != u64::from(u32::MAX));
            qdisc.options.extend(rate.map(|rate| format!("maxrate {}", rate_text(rate))));
        }
        "cake" => {
            let rate = number(bytes, 2).filter(|rate| *rate != 0);
            qdisc.options.extend(rate.map(|rate| format!("bandwidth {}", rate_text(rate))));
        }
        _ => {}
    }
    qdisc
}

/// Adds the limit with which `bytes` starts.
fn add_limit(qdisc: &mut Qdisc, bytes: Option<&[u8]>) {
    if let Ok(limit) = u32_at(bytes.unwrap_or_default(), 0) {
        qdisc.options.push(format!("limit {limit}"));
        qdisc.loss = if limit == 0 { Loss::All } else { Loss::None };
    }
}

/// The options start with `tc_netem_qopt`, and go on with attributes.
fn add_netem(qdisc: &mut Qdisc, bytes: &[u8]) {
    let (correlation, reorder, corrupt, model, rate, ecn, rate64, delay64, jitter64, slot) =
        (1, 3, 4, 5, 6, 7, 8, 10, 11, 12);
    let more = bytes.get(24..).unwrap_or_default();
    let value = |kind: u16| nested(more, kind).next().unwrap_or_default();
    let first = |bytes: &[u8], at: usize| u32_at(bytes, at).unwrap_or(0);
    add_limit(qdisc, bytes.get(4..));
    let [delay, jitter] = [delay64, jitter64].map(|kind| number(more, kind).unwrap_or(0));
    // `tc` takes whole microseconds, which the kernel has rounded down to ticks.
    let times = [delay, jitter]
        .map(|nanoseconds| format!(" {}ms", (nanoseconds as f64 / 1e3).round() / 1e3));
    qdisc.options.extend(
        (delay + jitter != 0)
            .then(|| format!("delay{}", times[..=usize::from(jitter != 0)].concat())),
    );
    let (loss, damage) = (first(bytes, 8), first(value(corrupt), 0));
    let chances = [
        ("loss", loss),
        ("duplicate", first(bytes, 16)),
        ("corrupt", damage),
        ("reorder", first(value(reorder), 0)),
    ];
    for (word, chance) in chances.into_iter().filter(|(_, chance)| *chance != 0) {
        qdisc.options.push(format!(
            "{word} {}%",
            (f64::from(chance) / f64::from(u32::MAX) * 1e7).round() / 1e5
        ));
    }
    let has_model = nested(more, model).any(|model| !model.is_empty());
    qdisc.options.extend(has_model.then(|| "loss by a model".into()));
    let speed = number(more, rate64).unwrap_or(first(value(rate), 0).into());
    qdisc.options.extend((speed != 0).then(|| format!("rate {}", rate_text(speed))));
    if loss == u32::MAX {
        qdisc.loss = Loss::All;
    } else if qdisc.loss == Loss::None && (loss != 0 || damage != 0 || has_model) {
        qdisc.loss = Loss::Some;
    }
    // The kernel does not tell how jitter is distributed.
    let unwritten = [(correlation, 0), (reorder, 0), (corrupt, 4), (rate, 4), (ecn, 0), (slot, 0)];
    let is_unset =
        |(kind, from): (u16, usize)| value(kind).iter().skip(from).all(|byte| *byte == 0);
    qdisc.is_complete = jitter == 0 && !has_model && unwritten.into_iter().all(is_unset);
}

/// The first attribute is `tc_tbf_qopt`: the rate, the peak rate, the limit, and the time that the bucket lasts.
fn add_token_bucket(qdisc: &mut Qdisc, bytes: &[u8]) {
    let parameters = nested(bytes, 1).next().unwrap_or_default();
    let [overhead, minimum, rate, peak, ticks] =
        [2, 6, 8, 20, 28].map(|at| u32_at(parameters, at).unwrap_or(0));
    let rate = number(bytes, 4).unwrap_or(rate.into());
    // The kernel has rounded the time down, so the middle of its tick gives the same time again.
    let burst = (f64::from(ticks) + 0.5) * TICK_NANOSECONDS as f64 * rate as f64 / 1e9;
    qdisc.options.push(format!("rate {} burst {}", rate_text(rate), burst.round()));
    add_limit(qdisc, parameters.get(24..));
    qdisc.is_complete = (overhead as u16, minimum as u16, peak) == (0, 0, 0);
}

/// The value of an attribute of 32 or 64 bits.
fn number(bytes: &[u8], kind: u16) -> Option<u64> {
    let value = nested(bytes, kind).next()?;
    array_at(value, 0).map(u64::from_ne_bytes).or(u32_at(value, 0).map(u64::from)).ok()
}

/// Writes bytes a second in the largest unit of `tc` that loses nothing.
fn rate_text(bytes: u64) -> String {
    let bits = u128::from(bytes) * 8;
    let mut units = [(1_000_000_000, "gbit"), (1_000_000, "mbit"), (1000, "kbit")].into_iter();
    let (size, unit) = units.find(|(size, _)| bits.is_multiple_of(*size)).unwrap_or((1, "bit"));
    format!("{}{unit}", bits / size)
}

/// Returns `None` for a message that only heads a list of filters, and for one of Open vSwitch's flows.
fn filter(object: &Object, hook: Hook) -> Option<Filter> {
    let options = object.options.filter(|_| !actions_of(object).any(has_cookie))?;
    let [protocol, priority] = [object.info as u16, (object.info >> 16) as u16];
    let digest = |selects: fn(u16) -> bool, handle: u32| {
        let mut parts: Vec<(u16, &[u8])> =
            attributes(options).flatten().filter(|(kind, _)| selects(*kind)).collect();
        parts.sort();
        let parts = parts.into_iter().map(|(kind, value)| [&kind.to_le_bytes(), value].concat());
        let head = [u32::from(protocol), handle].map(u32::to_le_bytes).concat();
        Name::from_escaped(format!("#{}", &short_digest(parts.chain([head]))[..8]))
    };
    let selector = match object.kind.as_str() {
        "bpf" => match nested(options, 7).next() {
            Some(name) => without_id(name),
            None => digest(|kind| matches!(kind, 3 | 5 | 10), 0),
        },
        "u32" if nested(options, 5).next().is_none() => return None,
        "u32" => digest(|kind| matches!(kind, 1 | 5), 0),
        "flower" => digest(|kind| !matches!(kind, 3 | 22 | 86), 0),
        "basic" => digest(|kind| matches!(kind, 1 | 2), 0),
        // Its handle is the mark that it matches.
        "fw" => digest(|kind| matches!(kind, 1 | 5), object.handle),
        _ => digest(|kind| kind == 1, 0),
    };
    let actions = actions_of(object).map(action_text).collect();
    Some(Filter {
        hook,
        chain: object.chain,
        priority,
        kind: object.kind.clone(),
        selector,
        actions,
    })
}

/// libbpf ends a program's name in its id, as in `count:[37]`.
fn without_id(name: &[u8]) -> Name {
    let name = Name::from_c_bytes(name);
    let is_id = |end: &str| end.strip_suffix(']').is_some_and(|id| id.parse::<u32>().is_ok());
    let start = name.rsplit_once(":[").filter(|(_, end)| is_id(end));
    Name::from_escaped(start.map_or(name.as_str(), |(start, _)| start).replace(';', ","))
}

fn actions_of<'a>(filter: &Object<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let kind = match filter.kind.as_str() {
        "bpf" => 1,
        "matchall" | "cgroup" => 2,
        "flower" | "basic" => 3,
        "fw" => 4,
        "route" => 6,
        "u32" => 7,
        _ => 9,
    };
    let lists = nested(filter.options.unwrap_or_default(), kind);
    lists.flat_map(attributes).flatten().map(|(_, action)| action)
}

/// Open vSwitch keeps one filter for each flow that it offloads, and marks them so.
fn has_cookie(action: &[u8]) -> bool {
    nested(action, TCA_ACT_COOKIE).next().is_some()
}

fn action_text(action: &[u8]) -> String {
    let kind = Name::from_c_bytes(nested(action, TCA_KIND).next().unwrap_or_default());
    let options = nested(action, TCA_OPTIONS).next().unwrap_or_default();
    let field = |kind: u16, at: usize| u32_at(nested(options, kind).next()?, at).ok();
    let text: Option<String> = match kind.as_str() {
        "gact" => field(2, 8).map(|verdict| match verdict {
            0 => "pass".into(),
            2 => "drop".into(),
            other => format!("gact {other}"),
        }),
        "mirred" => field(2, 20).map(|way| if way % 2 == 1 { "redirect" } else { "mirror" }.into()),
        "police" => field(1, 28).map(|rate| format!("police {}", rate_text(rate.into()))),
        "bpf" => nested(options, 6).next().map(|name| format!("bpf {}", without_id(name))),
        _ => None,
    };
    text.unwrap_or(kind.to_string())
}
