//! Random `ip` commands over a few names and prefixes, so that they collide often.

use fastrand::Rng;

/// A link that gets only addresses that expire. No command takes them away.
pub const EXPIRING_LINK: &str = "lease0";

/// Commands and their weights. Each `<word>` is replaced by one of its choices below.
const COMMANDS: &[(u32, &str)] = &[
    (4, "link add name <veth> up type veth peer name <peer>"),
    (2, "link add name <bridge> up type bridge"),
    (2, "link add name mv0 link <link> up type macvlan"),
    (1, "link del dev <link>"),
    (14, "link set dev <link> up"),
    (2, "link set dev <link> down"),
    (3, "link set dev <link> mtu <mtu>"),
    // With both ends of a pair on bridges, a broadcast would circle for ever.
    (2, "link set dev <veth> master <bridge>"),
    (2, "link set dev <link> nomaster"),
    (1, "link set dev <veth> name <veth>"),
    (10, "addr add <v4> dev <link>"),
    (6, "addr add <v6> dev <link> nodad"),
    (1, "addr add <v6> dev <link>"),
    (1, "addr replace <v4> dev lo scope <scope>"),
    (4, "addr del <v4> dev <link>"),
    (4, "addr del <v6> dev <link>"),
    (2, "addr add 2001:db8:e::<digit><digit>/128 dev lease0 nodad valid_lft 1 preferred_lft 1"),
    (1, "addr add 198.51.100.<digit><digit>/32 dev lease0 valid_lft 1 preferred_lft 1"),
    (1, "addr flush dev <link>"),
    (10, "route <put> <to4> <way4> <where>"),
    (8, "route <put> <to6> <way6> <where>"),
    (3, "route <put> <to4> <way4> <where> <extra>"),
    (2, "route <put> <to6> <way6> <where> <extra>"),
    (1, "route del <subnet>"),
    (3, "route <put> <to4> <where> <hop4> <hop4>"),
    (2, "route <put> <to6> <where> <hop6> <hop6>"),
    (1, "route <put> <reject> <to4> <where>"),
    (1, "route <put> <reject> <to6> <where>"),
    (2, "route <put> local <local> dev <link>"),
    (2, "route del local <local> table local"),
    (6, "route del <to4> <where>"),
    (6, "route del <to6> <where>"),
    (3, "nexthop replace id <id4> via <via4> dev <link> onlink"),
    (2, "nexthop replace id <id6> via fe80::<digit> dev <link>"),
    (1, "nexthop replace id <id4> blackhole"),
    (2, "nexthop replace id 9 group <id4>/<id4>,<digit>"),
    (1, "nexthop del id <id>"),
    (3, "rule add pref 10<digit> <selector> <action>"),
    (4, "rule del pref 10<digit>"),
    (1, "rule add pref 20<digit> from 2001:db8:<digit>::/48 <action>"),
    (1, "rule del pref 20<digit> from 2001:db8:<digit>::/48"),
];

/// The sysctls to write: those whose changes the kernel announces, and two whose changes it does
/// not.
const SYSCTLS: [&str; 6] = [
    "ipv4/ip_forward=<flag>",
    "ipv4/conf/<group>/forwarding=<flag>",
    "ipv6/conf/<group>/forwarding=<flag>",
    "ipv4/conf/<group>/rp_filter=<flag>",
    "ipv4/conf/<group>/arp_ignore=<flag>",
    "ipv6/conf/<group>/accept_ra=<flag>",
];

const CHOICES: &[(&str, &[&str])] = &[
    ("flag", &["0", "1"]),
    ("group", &["all", "default", "<link>", "<link>"]),
    ("extra", &["mtu 1300", "proto static", "proto dhcp"]),
    ("subnet", &["192.0.2.0/24", "2001:db8::/64"]),
    ("veth", &["eth0", "eth1", "eth2"]),
    ("peer", &["far0", "far1"]),
    ("bridge", &["br0", "br1"]),
    ("link", &["<veth>", "<veth>", "<veth>", "<peer>", "<peer>", "<bridge>", "<bridge>", "mv0"]),
    ("digit", &["1", "2", "3"]),
    // Below 1280 a link loses IPv6.
    ("mtu", &["1500", "1400", "1500", "9000", "1200"]),
    ("v4", &["192.0.2.1<digit>/24", "10.1.<digit>.1/24", "192.0.2.1<digit>/32"]),
    ("v6", &["2001:db8::1<digit>/64", "fd00:1::<digit>/64", "2001:db8::10<digit>/128"]),
    ("scope", &["global", "link", "host"]),
    ("put", &["add", "replace", "replace", "append", "prepend"]),
    ("to4", &["0.0.0.0/0", "0.0.0.0/0", "128.0.0.0/1", "10.<digit>.0.0/16", "172.16.0.0/12"]),
    ("to6", &["::/0", "::/0", "8000::/1", "fd00:<digit>::/32", "2001:db9::/32"]),
    ("local", &["203.0.113.<digit>/32", "203.0.113.0/24", "2001:db8:9::<digit>/128"]),
    ("reject", &["blackhole", "unreachable", "prohibit", "throw"]),
    ("where", &["", "", "metric <digit>", "table 100"]),
    ("via4", &["192.0.2.<digit>"]),
    ("hop4", &["nexthop via <via4> dev <link> weight <digit> onlink"]),
    ("hop6", &["nexthop via fe80::<digit> dev <link> weight <digit>"]),
    (
        "way4",
        &[
            "via <via4>",
            "via <via4> dev <link> onlink",
            "dev <link>",
            "dev <link> src 192.0.2.1<digit>",
            "via inet6 fe80::<digit> dev <link>",
            "nhid <id>",
            "nhid <id>",
        ],
    ),
    (
        "way6",
        &[
            "via 2001:db8::<digit>",
            "via fe80::<digit> dev <link>",
            "dev <link>",
            "dev <link> src 2001:db8::1<digit>",
            "nhid <id6>",
        ],
    ),
    ("id4", &["1", "2", "3"]),
    ("id6", &["4", "5"]),
    ("id", &["<id4>", "<id4>", "<id6>", "9"]),
    (
        "selector",
        &[
            "from 192.0.2.0/24",
            "from 192.0.2.1<digit>",
            "to 10.<digit>.0.0/16",
            "fwmark <digit>",
            "not iif <veth>",
        ],
    ),
    ("action", &["lookup 100", "lookup main", "prohibit"]),
];

pub fn pick(random: &mut Rng) -> String {
    pick_from(COMMANDS, &[], random)
}

/// Picks one of these commands. Its words may be in `more` as well as in `CHOICES`.
pub fn pick_from(commands: &[(u32, &str)], more: &[(&str, &[&str])], random: &mut Rng) -> String {
    let tickets = commands.iter().flat_map(|(weight, command)| (0..*weight).map(move |_| *command));
    fill(random.choice(tickets.collect::<Vec<_>>()).unwrap(), more, random)
}

/// Picks a write as `KEY=VALUE`, where the key is a path under `net`.
pub fn pick_sysctl(random: &mut Rng) -> String {
    fill(random.choice(SYSCTLS).unwrap(), &[], random)
}

fn fill(command: &str, more: &[(&str, &[&str])], random: &mut Rng) -> String {
    let mut command = command.to_owned();
    while let Some((before, rest)) = command.split_once('<') {
        let (word, after) = rest.split_once('>').unwrap();
        let (_, choices) = CHOICES.iter().chain(more).find(|(name, _)| *name == word).unwrap();
        command = format!("{before}{}{after}", random.choice(*choices).unwrap());
    }
    command
}
