//! Runs tests of the other files on Debian's kernels, with one boot for each kernel.
//!
//! The tests of a boot run in the order given here. That matters, because some of them change the
//! whole VM for good.

use netdrift_tests::vm::{LINUX_5_10, LINUX_6_1, LINUX_6_12, LINUX_6_12_ARM64};
use netdrift_tests::{Run, tools};

/// Drift and attribution, which rest on the eBPF programs and so on the kernel's internals.
const CORE: &[&str] = &[
    "drift::each_change_moves_the_fingerprint_once_and_undoing_it_restores_it",
    "drift::accept_clears_drift_and_a_change_while_down_is_drift_at_the_start",
    "drift::the_notifier_hooks_alone_catch_a_link_and_an_address",
    "attribution::a_process_that_is_long_gone_is_named_with_its_user_and_parent",
    "attribution::an_ipv6_address_names_its_process_though_a_kernel_worker_announces_it",
    "attribution::a_cgroup_that_is_long_gone_names_the_unit_or_container",
    "harm::outages::a_service_is_named_by_its_unit",
];

/// This must come first, since any test that makes a bridge loads the module.
const BEFORE_ANY_BRIDGE: &[&str] = &["modules::bridges_are_absent_then_loadable_then_available"];

/// The last of these loads `br_netfilter`, which gives every later node more sysctls.
const MODULES: &[&str] = &[
    "modules::bridges_are_available_with_every_module_file_hidden",
    "modules::stacked_bond_vlan_and_vrf_links_are_covered",
    "modules::stacked_links_that_get_other_settings_are_drift",
    "modules::stacked_links_that_stop_aggregating_are_drift",
    "modules::the_keys_of_br_netfilter_join_the_baseline_and_switching_them_off_is_drift",
];

/// One kernel is enough for this, since it tests `ip` more than the kernel.
const UNDO: &[&str] =
    &["undo::very_objects::links_of_the_kinds_that_are_modules_come_back_with_their_attributes"];

/// Only Linux 5.10 counts eBPF's maps as locked memory.
const LOCKED_MEMORY: &[&str] =
    &["startup::with_too_little_locked_memory_it_runs_on_netlink_and_says_why"];

/// The oldest kernel is enough to show that the neighbours' events are as the build machine's.
const GATEWAYS: &[&str] = &["harm::gateways::an_ipv6_router_and_a_static_routes_gateway_die_too"];

/// Linux 5.10 does not tell how many instructions its verifier has walked.
const VERIFIER: &[&str] = &["startup::each_program_stays_under_a_tenth_of_the_verifiers_limit"];

const FENTRY: &[&str] =
    &["faults::blame::a_callback_that_is_built_in_and_not_registered_is_not_relied_on"];

/// The first of these must come before any rule is written, which loads the modules. The rules
/// load `br_netfilter` too, so these follow `MODULES`.
const FIREWALL: &[&str] = &[
    "firewall::child::watching_loads_no_module",
    "firewall::rules::the_same_rules_have_the_same_fingerprint_on_every_kernel",
    "firewall::actors::with_fentry_every_back_end_names_its_writer_however_large_it_is",
];

/// The last of these shrinks tables that the whole VM shares, and sets them back.
const BELOW_THE_ROUTES: &[&str] = &[
    "harm::controls::netem_and_a_dropping_filter_are_named_and_undone",
    "harm::controls::an_xdp_program_is_known_by_its_name",
    "harm::controls::a_bonds_failover_is_no_change_of_the_mac",
    "attribution::with_fentry_any_sysctl_names_its_writer",
    "harm::twins::whoever_gives_the_node_anothers_address_is_named",
    "harm::tables::a_full_table_is_critical",
];

/// One kernel is enough for this, since `CORE` shows that each names containers.
const IN_A_POD: &[&str] =
    &["normal_life::floating::a_daemon_in_a_pod_sees_by_its_container_that_kube_vip_has_given_up"];

const CLOCK: &[&str] = &["faults::clock::elapsed_time_decides_when_drift_is_accepted"];

/// This must come last, since nothing ends a lockdown.
const LOCKDOWN: &[&str] = &["startup::under_lockdown_it_runs_on_netlink_and_says_why"];

const WITHOUT_IPV6: &[&str] = &["web::listening::a_bare_port_works_on_a_kernel_without_ipv6"];

const OLDEST: &[&[&str]] = &[CORE, LOCKED_MEMORY, FIREWALL, GATEWAYS, BELOW_THE_ROUTES];
const MIDDLE: &[&[&str]] = &[BEFORE_ANY_BRIDGE, CORE, VERIFIER, UNDO, MODULES, LOCKDOWN];
const NEWEST: &[&[&str]] = &[
    BEFORE_ANY_BRIDGE,
    CORE,
    IN_A_POD,
    VERIFIER,
    FENTRY,
    MODULES,
    FIREWALL,
    BELOW_THE_ROUTES,
    CLOCK,
    LOCKDOWN,
];

#[test]
fn the_oldest_kernel_linux_5_10() {
    LINUX_5_10.run(&OLDEST.concat());
}

#[test]
fn the_middle_kernel_linux_6_1() {
    LINUX_6_1.run(&MIDDLE.concat());
}

#[test]
fn the_newest_kernel_linux_6_12() {
    LINUX_6_12.run(&NEWEST.concat());
}

/// This takes a short boot of its own, because only a kernel parameter removes IPv6.
#[test]
fn linux_6_12_without_ipv6() {
    LINUX_6_12.run_with("ipv6.disable=1", WITHOUT_IPV6);
}

#[test]
fn arm64() {
    LINUX_6_12_ARM64.run(CORE);
}

/// A test that needs a VM is marked as ignored, so it would never run if no list named it.
#[test]
fn every_ignored_test_is_listed_and_every_listed_test_exists() {
    let list = |options: &[&str]| -> Vec<String> {
        let mut tests = tools::command(std::env::current_exe().unwrap());
        let listing = tests.args(["--list", "--format=terse"]).args(options).succeed().stdout;
        listing.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect()
    };
    let listed = [OLDEST, MIDDLE, NEWEST, &[WITHOUT_IPV6]].concat().concat();
    let (all, ignored) = (list(&[]), list(&["--ignored"]));
    assert!(!ignored.is_empty());
    // Recording a release is a chore that a developer starts by hand.
    for test in ignored.iter().filter(|test| !test.starts_with("upgrade::record::")) {
        assert!(listed.contains(&test.as_str()), "no kernel runs {test}");
    }
    for test in listed {
        assert!(all.iter().any(|name| name == test), "there is no test {test}");
    }
}
