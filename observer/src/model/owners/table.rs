//! The table of the programs that netdrift knows. To add a program, add a row to `OWNERS`.

use self::ChainRole::{Churn, Configured, Fixed, Frame, Handover};

/// One program, or one family of programs that behave alike.
pub struct Owner {
    pub program: &'static str,
    /// How to recognise the program's links by name, and what each is for.
    pub links: &'static [(NameTest, LinkRole)],
    /// The routing tables that it fills and empties as its workloads need them.
    pub tables: &'static [u32],
    /// The routing table in which it has a host route for each connected client.
    pub clients_table: Option<u32>,
    /// The names of its processes, if they set the node up when a first workload starts: they make a
    /// bridge, or switch forwarding on.
    pub runtime_processes: &'static [&'static str],
    /// The names of its processes, if they keep a route to each other node's part of a cluster's range.
    pub routing_processes: &'static [&'static str],
    /// The last words of the sysctls that the program switches on when its first workload starts.
    pub sysctls: &'static [&'static str],
    /// The names of the program's processes, if the addresses that they add are leases.
    pub dhcp_processes: &'static [NameTest],
    /// The names of the program's processes, if it moves addresses from one node to another.
    pub failover_processes: &'static [&'static str],
    /// Whether it gives each Kubernetes Service an address from a pool, and withdraws it with the Service.
    pub has_pool: bool,
    /// The protocol of the `local` routes with which it takes a load balancer's addresses.
    pub local_route_protocol: Option<u8>,
    /// Whether it reserves each port that it publishes on its bridges with a socket that serves nobody.
    pub reserves_ports: bool,
    /// The names of the eBPF programs that it attaches to the node's links, with tc or XDP.
    pub ebpf_programs: &'static [NameTest],
    pub firewall: FirewallUse,
}

/// What a program writes into the firewall. A name may end in `*`, and the first that matches counts.
pub struct FirewallUse {
    /// The program's own tables of nftables. What is not named below is churn in a `Frame`.
    pub tables: &'static [(&'static str, ChainRole)],
    /// Its chains, in those tables and in the tables of iptables.
    pub chains: &'static [(&'static str, ChainRole)],
    /// Its chains whose names are common words, and so prove something only in its own tables.
    pub own_chains: &'static [(&'static str, ChainRole)],
    pub ipsets: &'static [&'static str],
    /// Its rules in other chains, as patterns over the table's name and the rule's words. There `A`
    /// stands for the rule's first address, `N` for a number, `P` for a protocol with ports, and `B`
    /// for one of Docker's bridges.
    pub rules: &'static [(&'static str, RuleRole)],
    /// The chains and maps of NAT that list its virtual addresses, each by the end of its subject. No machine
    /// has such an address, so a connection that is not translated goes nowhere.
    pub virtual_addresses: &'static [&'static str],
    pub lifetime: Lifetime,
    pub processes: &'static [&'static str],
    /// The command that makes the program write its rules again, or why there is none.
    pub rewrite: Result<&'static str, &'static str>,
    /// What else that command does, if it can harm.
    pub caution: Option<&'static str>,
}

/// How much of one of a program's chains is compared. The first three make up its skeleton, with the
/// jumps into them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChainRole {
    /// The chain has the same rules whatever the workloads are, so they are compared.
    Fixed,
    /// The chain has to exist, but its rules come and go.
    Frame,
    /// The program makes the chain, and the administrator fills it.
    Handover,
    /// The chain is for one workload, service or ban, and is not compared.
    Churn,
    /// The program writes what the administrator has configured, so all of it is compared.
    Configured,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuleRole {
    Churn,
    /// The rule gives a bridge its NAT, and is compared for as long as that bridge exists.
    BridgeNat,
}

/// When a program's skeleton may be absent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    /// The program writes it when it starts.
    Always,
    /// It comes with the first workload after each boot.
    FromFirstUse,
    /// It comes with the first use too, and the program also removes it.
    WhileUsed,
}

pub type NameTest = fn(&str) -> bool;

/// What a program uses one of its links for.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkRole {
    /// A bridge for one project or guest. It looks like `docker0`, but goes with its workloads.
    WorkloadBridge,
    /// A device that holds an address for every service in a cluster.
    ServiceAddresses,
    /// A device that has a route to each of a cluster's other nodes.
    RoutesToPeers,
    /// A bridge that holds this node's part of a cluster's range for pods.
    NodeSubnet,
    /// A link that is made when a workload or a peer needs it, and is not there after a reboot.
    OnDemand,
    /// A bridge that a hypervisor makes for a tenant's first guest, so that a reboot need not bring it back.
    TenantBridge,
    /// A link that a VPN or dial-in server makes for one client, unless the node has routes through it.
    PerClient,
    /// A mesh VPN's link. Its own table has a route for each subnet that a peer offers.
    Mesh,
    /// A link that may get another address each time that it is made.
    Renumbered,
    /// A link that shows a program which may give the node's uplinks a fair queue, to pace its workloads.
    Pacing,
}

const NOTHING: Owner = Owner {
    program: "",
    links: &[],
    tables: &[],
    clients_table: None,
    runtime_processes: &[],
    routing_processes: &[],
    sysctls: &[],
    dhcp_processes: &[],
    failover_processes: &[],
    has_pool: false,
    local_route_protocol: None,
    reserves_ports: false,
    ebpf_programs: &[],
    firewall: NO_RULES,
};

const NO_RULES: FirewallUse = FirewallUse {
    tables: &[],
    chains: &[],
    own_chains: &[],
    ipsets: &[],
    rules: &[],
    virtual_addresses: &[],
    lifetime: Lifetime::Always,
    processes: &[],
    rewrite: Err("it writes them again at its next sync"),
    caution: None,
};

/// firewalld has this table for as long as it reloads.
pub const RELOAD_TABLE: &str = "firewalld_policy_drop";

pub const OWNERS: &[Owner] = &[
    Owner {
        program: "Docker",
        links: &[(
            |name| name.strip_prefix("br-").is_some_and(is_short_id),
            LinkRole::WorkloadBridge,
        )],
        firewall: FirewallUse {
            tables: &[("docker-bridges", Frame), ("docker-overlay", Frame)],
            chains: &[
                ("DOCKER-USER", Handover),
                ("DOCKER", Frame),
                ("DOCKER-FORWARD", Frame),
                ("DOCKER-BRIDGE", Frame),
                ("DOCKER-CT", Frame),
                ("DOCKER-INTERNAL", Frame),
                ("DOCKER-INGRESS", Frame),
                ("DOCKER-ISOLATION*", Frame),
            ],
            own_chains: &[
                ("filter-FORWARD", Fixed),
                ("nat-PREROUTING", Fixed),
                ("nat-POSTROUTING", Fixed),
                ("nat-OUTPUT", Fixed),
                ("raw-PREROUTING", Frame),
            ],
            rules: &[
                ("nat -A POSTROUTING -s A ! -o B -j MASQUERADE", RuleRole::BridgeNat),
                ("nat -A POSTROUTING -s A ! -o B -j SNAT --to-source *", RuleRole::BridgeNat),
                ("nat -A POSTROUTING -o B -m addrtype --src-type LOCAL -j *", RuleRole::Churn),
                ("nat -A POSTROUTING -s A -d A -p P -m P --dport N -j MASQUERADE", RuleRole::Churn),
                (
                    "filter -A FORWARD -o B -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
                    RuleRole::Churn,
                ),
                ("filter -A FORWARD -o B -j DOCKER", RuleRole::Churn),
                ("filter -A FORWARD -i B ! -o B -j ACCEPT", RuleRole::Churn),
                ("filter -A FORWARD -i B -o B -j *", RuleRole::Churn),
                ("raw -A PREROUTING -d A ! -i B *-j DROP", RuleRole::Churn),
                ("raw -A PREROUTING -d A ! -i lo -p P -m P --dport N -j DROP", RuleRole::Churn),
            ],
            processes: &["dockerd"],
            rewrite: Ok("systemctl restart docker"),
            caution: Some("Unless Docker has live-restore on, this stops every container."),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "Podman",
        links: &[(
            |name| name.trim_start_matches("cni-").strip_prefix("podman").is_some_and(is_number),
            LinkRole::WorkloadBridge,
        )],
        runtime_processes: &["podman", "netavark"],
        reserves_ports: true,
        firewall: FirewallUse {
            tables: &[("netavark", Frame)],
            chains: &[
                ("NETAVARK-HOSTPORT-DNAT", Frame),
                ("NETAVARK-HOSTPORT-*", Fixed),
                ("NETAVARK-ISOLATION-*", Frame),
                ("NETAVARK_*", Frame),
                ("NETAVARK-*", Churn),
            ],
            own_chains: &[
                ("INPUT", Frame),
                ("FORWARD", Frame),
                ("PREROUTING", Fixed),
                ("OUTPUT", Fixed),
                ("POSTROUTING", Frame),
            ],
            lifetime: Lifetime::FromFirstUse,
            processes: &["netavark"],
            rewrite: Ok("podman network reload --all"),
            ..NO_RULES
        },
        ..NOTHING
    },
    // Without the name, a guest bridge could be recognised only after its ports have joined.
    Owner {
        program: "Proxmox",
        links: &[
            (|name| name.strip_prefix("fwbr").is_some_and(is_guest_port), LinkRole::WorkloadBridge),
            (is_bridge_for_tag, LinkRole::TenantBridge),
        ],
        ..NOTHING
    },
    Owner {
        program: "OpenNebula",
        links: &[(|name| name.starts_with("onebr"), LinkRole::TenantBridge)],
        ..NOTHING
    },
    Owner {
        program: "OpenStack",
        links: &[(|name| name.starts_with("brq"), LinkRole::TenantBridge)],
        ..NOTHING
    },
    Owner {
        program: "CloudStack",
        links: &[(is_cloudstack_bridge, LinkRole::TenantBridge)],
        ..NOTHING
    },
    Owner {
        program: "kube-proxy",
        links: &[(|name| name == "kube-ipvs0", LinkRole::ServiceAddresses)],
        firewall: FirewallUse {
            tables: &[("kube-proxy", Frame)],
            chains: &[
                ("KUBE-SEP-*", Churn),
                ("KUBE-SVC-*", Churn),
                ("KUBE-SVL-*", Churn),
                ("KUBE-EXT-*", Churn),
                ("KUBE-FW-*", Churn),
                ("KUBE-XLB-*", Churn),
                ("KUBE-SERVICES", Frame),
                ("KUBE-EXTERNAL-SERVICES", Frame),
                ("KUBE-NODEPORTS", Frame),
                ("KUBE-NODE-PORT", Frame),
                ("KUBE-LOAD-BALANCER", Frame),
                ("KUBE-PROXY-FIREWALL", Frame),
                ("KUBE-SOURCE-RANGES-FIREWALL", Frame),
                ("KUBE-IPVS-*", Frame),
                ("KUBE-FIREWALL", Fixed),
                ("KUBE-FORWARD", Fixed),
                ("KUBE-POSTROUTING", Fixed),
                ("KUBE-MARK-*", Fixed),
                ("KUBE-PROXY-CANARY", Fixed),
                ("KUBE-KUBELET-CANARY", Fixed),
                ("KUBE-IPTABLES-HINT", Fixed),
            ],
            own_chains: &[
                ("filter-*", Fixed),
                ("nat-*", Fixed),
                ("services", Fixed),
                ("masquerading", Fixed),
                ("firewall-check", Fixed),
            ],
            ipsets: &["KUBE-*"],
            rules: &[("nat -A KUBE-POSTROUTING * --match-set KUBE-*", RuleRole::Churn)],
            virtual_addresses: &[" nat KUBE-SERVICES", " kube-proxy @service-ips"],
            processes: &["kube-proxy", "kubelet"],
            // Whatever supervises it starts it again.
            rewrite: Ok("pkill -x kube-proxy"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "kube-router",
        links: &[
            (|name| name == "kube-dummy-if", LinkRole::ServiceAddresses),
            (|name| name == "kube-bridge", LinkRole::OnDemand),
            (|name| name.strip_prefix("tun-").is_some_and(is_peer_id), LinkRole::OnDemand),
        ],
        firewall: FirewallUse {
            chains: &[("KUBE-ROUTER-*", Frame), ("KUBE-POD-FW-*", Churn), ("KUBE-NWPLCY-*", Churn)],
            ipsets: &["kube-router-*", "inet6:kube-router-*", "inet6:KUBE-*"],
            rules: &[(
                "filter -A * --comment *comply to network policies* -j ACCEPT",
                RuleRole::Churn,
            )],
            processes: &["kube-router"],
            ..NO_RULES
        },
        ..NOTHING
    },
    // Cilium's overlay is behind a veth, so the link's kind does not show where the routes lead.
    Owner {
        program: "Cilium",
        links: &[
            (|name| name == "cilium_host", LinkRole::RoutesToPeers),
            (|name| name == "cilium_host", LinkRole::Renumbered),
            (|name| name == "cilium_host", LinkRole::Pacing),
        ],
        tables: &[2004, 2005],
        routing_processes: &["cilium-agent"],
        ebpf_programs: &[
            |name| name.starts_with("cil_"),
            // Its earlier releases had `tc` load an object file.
            |name| {
                let files = ["bpf_netdev", "bpf_host", "bpf_overlay", "bpf_network"];
                files.iter().any(|file| name.starts_with(file)) && name.contains(".o:[")
            },
        ],
        firewall: FirewallUse {
            chains: &[("CILIUM_TRANSIENT_*", Churn), ("CILIUM_*", Frame), ("OLD_CILIUM_*", Churn)],
            ipsets: &["cilium_node_set_*"],
            processes: &["cilium-agent"],
            rewrite: Ok("pkill -x cilium-agent"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "Calico",
        ebpf_programs: &[|name| name.starts_with("cali_") || name.starts_with("calico_")],
        firewall: FirewallUse {
            tables: &[("calico*", Frame)],
            chains: &[
                ("cali-INPUT", Frame),
                ("cali-FORWARD", Frame),
                ("cali-OUTPUT", Frame),
                ("cali-PREROUTING", Frame),
                ("cali-POSTROUTING", Frame),
                ("cali-*", Churn),
            ],
            ipsets: &["cali4*", "cali6*"],
            rules: &[
                ("* --comment cali:* -j ACCEPT", RuleRole::Churn),
                ("* --comment cali:* -j MARK *", RuleRole::Churn),
            ],
            processes: &["calico-node"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "flannel",
        links: &[(|name| name == "cni0", LinkRole::NodeSubnet)],
        // k3s has flannel built in.
        routing_processes: &["flanneld", "k3s-agent", "k3s-server"],
        firewall: FirewallUse {
            tables: &[("flannel-ipv*", Frame)],
            chains: &[("FLANNEL-*", Frame)],
            processes: &["flanneld"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner { program: "kindnet", routing_processes: &["kindnetd"], ..NOTHING },
    Owner { program: "Antrea", routing_processes: &["antrea-agent"], ..NOTHING },
    Owner {
        program: "Amazon VPC CNI",
        links: &[(
            |name| name.strip_prefix("vlan.eth.").is_some_and(is_number),
            LinkRole::OnDemand,
        )],
        ..NOTHING
    },
    Owner { program: "Nomad", links: &[(|name| name == "nomad", LinkRole::OnDemand)], ..NOTHING },
    Owner {
        program: "CNI plugins",
        links: &[(|name| matches!(name, "cni0" | "cbr0" | "nerdctl0"), LinkRole::OnDemand)],
        runtime_processes: &["bridge", "ptp", "portmap"],
        firewall: FirewallUse {
            tables: &[("cni_*", Frame)],
            chains: &[
                ("CNI-ADMIN", Handover),
                ("CNI-HOSTPORT-DNAT", Frame),
                ("CNI-HOSTPORT-*", Fixed),
                ("CNI-FORWARD", Frame),
                ("CNI-ISOLATION-*", Frame),
                ("NOMAD-ADMIN", Frame),
                ("CNI-*", Churn),
            ],
            lifetime: Lifetime::FromFirstUse,
            processes: &["portmap"],
            rewrite: Err("they write rules only for a new workload, so restart the workloads"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "fail2ban",
        firewall: FirewallUse {
            tables: &[("f2b-table", Frame)],
            chains: &[("f2b-*", Frame)],
            ipsets: &["f2b-*"],
            rules: &[("filter -A * --match-set f2b-*", RuleRole::Churn)],
            lifetime: Lifetime::WhileUsed,
            processes: &["fail2ban-server"],
            rewrite: Ok("fail2ban-client reload --restart"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "CrowdSec",
        firewall: FirewallUse {
            tables: &[("crowdsec", Frame), ("crowdsec6", Frame)],
            chains: &[("CROWDSEC_*", Frame)],
            ipsets: &["crowdsec*"],
            rules: &[("filter -A * --match-set crowdsec*", RuleRole::Churn)],
            rewrite: Ok("systemctl restart crowdsec-firewall-bouncer"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "SSHGuard",
        firewall: FirewallUse {
            tables: &[("sshguard", Frame)],
            chains: &[("sshguard", Frame)],
            ipsets: &["sshguard4", "sshguard6"],
            rewrite: Ok("systemctl restart sshguard"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "libvirt",
        firewall: FirewallUse {
            tables: &[("libvirt_network", Frame)],
            chains: &[
                ("LIBVIRT_*", Frame),
                ("libvirt-*", Churn),
                ("FI-vnet*", Churn),
                ("FO-vnet*", Churn),
                ("HI-vnet*", Churn),
                ("I-vnet*", Churn),
                ("O-vnet*", Churn),
            ],
            lifetime: Lifetime::FromFirstUse,
            processes: &["libvirtd", "virtnetworkd"],
            rewrite: Ok("pkill -HUP -x 'libvirtd|virtnetworkd'"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "Tailscale",
        links: &[(|name| name.strip_prefix("tailscale").is_some_and(is_number), LinkRole::Mesh)],
        firewall: FirewallUse {
            chains: &[("ts-input", Frame), ("ts-forward", Frame), ("ts-postrouting", Frame)],
            processes: &["tailscaled"],
            rewrite: Ok("systemctl restart tailscaled"),
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner { program: "strongSwan", clients_table: Some(220), ..NOTHING },
    Owner {
        program: "ocserv",
        links: &[(|name| name.strip_prefix("vpns").is_some_and(is_number), LinkRole::PerClient)],
        ..NOTHING
    },
    Owner {
        program: "pppd",
        links: &[(|name| name.strip_prefix("ppp").is_some_and(is_number), LinkRole::PerClient)],
        ..NOTHING
    },
    Owner { program: "NetBird", links: &[(|name| name == "wt0", LinkRole::Mesh)], ..NOTHING },
    Owner {
        program: "ufw",
        firewall: FirewallUse {
            chains: &[("ufw-*", Configured), ("ufw6-*", Configured)],
            processes: &["ufw", "ufw-init"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "firewalld",
        firewall: FirewallUse {
            tables: &[("firewalld", Configured), (RELOAD_TABLE, Churn), ("firewalld_probe", Churn)],
            rules: &[("firewalld *ifname B *", RuleRole::Churn)],
            processes: &["firewalld"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "container runtimes",
        sysctls: &[
            "ip_forward",
            "forwarding",
            "route_localnet",
            "bridge-nf-call-iptables",
            "bridge-nf-call-ip6tables",
            "bridge-nf-call-arptables",
        ],
        ..NOTHING
    },
    Owner { program: "DHCP clients", dhcp_processes: &[|name| name.contains("dhc")], ..NOTHING },
    // The rules of these two follow the addresses that the node holds.
    Owner {
        program: "keepalived",
        failover_processes: &["keepalived"],
        firewall: FirewallUse {
            tables: &[("keepalived*", Churn)],
            ipsets: &["keepalived*"],
            rules: &[("filter -A * --match-set keepalived*", RuleRole::Churn)],
            processes: &["keepalived"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner {
        program: "kube-vip",
        failover_processes: &["kube-vip"],
        has_pool: true,
        firewall: FirewallUse {
            tables: &[("kube_vip*", Churn)],
            chains: &[("KUBE-VIP-*", Churn)],
            rules: &[
                ("* --comment *=kube-vip*", RuleRole::Churn),
                ("* --comment * kube-vip load balancer IP *", RuleRole::Churn),
            ],
            processes: &["kube-vip"],
            ..NO_RULES
        },
        ..NOTHING
    },
    Owner { program: "Pacemaker", failover_processes: &["IPaddr2", "pacemaker-execd"], ..NOTHING },
    Owner { program: "UCARP", failover_processes: &["ucarp"], ..NOTHING },
    Owner { program: "CTDB", failover_processes: &["ctdbd", "ctdb-eventd"], ..NOTHING },
    Owner { program: "vip-manager", failover_processes: &["vip-manager"], ..NOTHING },
    Owner {
        program: "Google's guest agent",
        failover_processes: &["google_guest_ag", "google_network_"],
        local_route_protocol: Some(66),
        ..NOTHING
    },
    Owner { program: "Oracle's guest agent", failover_processes: &["ocid"], ..NOTHING },
];

/// The processes that apply the administrator's own network config.
pub const NETWORK_MANAGERS: &[&str] =
    &["ifdown", "ifreload", "NetworkManager", "systemd-network", "networkctl", "wickedd"];

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// Whether the text is one of Docker's short ids, which have 12 hex digits.
fn is_short_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// kube-router names the tunnel to a node after a hash of its address, or after that address's digits.
fn is_peer_id(text: &str) -> bool {
    text.len() >= 4 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Proxmox writes port 0 of guest 100 as `100i0`.
fn is_guest_port(text: &str) -> bool {
    text.split_once('i').is_some_and(|(guest, port)| is_number(guest) && is_number(port))
}

/// Proxmox calls the bridge for the guests of `vmbr0` that have VLAN tag 100 `vmbr0v100`.
fn is_bridge_for_tag(name: &str) -> bool {
    let numbers = name.strip_prefix("vmbr").and_then(|rest| rest.split_once('v'));
    numbers.is_some_and(|(bridge, tag)| is_number(bridge) && is_number(tag))
}

/// CloudStack names a bridge after its VXLAN or its uplink's VLAN, as in `brvx-100` and `breth0-100`.
fn is_cloudstack_bridge(name: &str) -> bool {
    ["brvx", "bre", "brbond"].iter().any(|start| name.starts_with(start))
        && name.rsplit_once('-').is_some_and(|(_, id)| is_number(id))
}
