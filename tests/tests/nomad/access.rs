use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Daemon, Run, eventually, json, local_routes};

use super::*;

/// This is longer than netdrift waits before a reload.
const LONG_ENOUGH_TO_ACT: Duration = Duration::from_secs(5);

#[track_caller]
fn wait_for_failure(daemon: &Daemon, cause: &str) {
    eventually(&format!("a check that fails with: {cause}"), || {
        daemon.status()["checks"].to_string().contains(cause)
    });
    assert_eq!(daemon.metric(CHECK), 0.0);
}

#[track_caller]
fn assert_no_repair(daemon: &Daemon, client: &Client) {
    throughout(LONG_ENOUGH_TO_ACT, || assert_eq!(daemon.metric(CHECK), 0.0));
    assert_eq!((daemon.metric(REPAIRS), client.reloads(), client.starts()), (0.0, 0, 1));
}

#[test]
fn the_shipped_policy_suffices_over_mtls_from_nomads_own_variables_and_the_token_stays_secret() {
    let cluster = Cluster::secured();
    let node = cluster.add_node();
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    let token = cluster.token("netdrift", &Cluster::shipped("policy.hcl"));
    let [ca, certificate, key] = cluster.tls_files();
    let seen = node.path("seen-by-action");
    let action = node.script("action", &format!("{{ env; cat; }} >> {seen:?}"));
    let config = format!(
        "[[action]]\ncommand = [{action:?}]\n[nomad]\npublish_meta = true\n{}",
        client.reload_command()
    );
    let mut daemon = Daemon::on(&node)
        .config(&config)
        .env("NOMAD_ADDR", "https://127.0.0.1:4646")
        .env("NOMAD_TLS_SERVER_NAME", "client.global.nomad")
        .env("NOMAD_TOKEN", &token)
        .env("NOMAD_CACERT", ca)
        .env("NOMAD_CLIENT_CERT", certificate)
        .env("NOMAD_CLIENT_KEY", key)
        .start();
    wait_for_kinds(&daemon, &["nomad_network_absent"]);
    cluster.run_example("host-network", "web", "");
    cluster.wait_until_blocked("web");

    add_docker0(&node);
    cluster.wait_until_running("web");
    client.wait_for_meta(&cluster, "netdrift.networks", Some("default,docker0"));
    node.batch("addr add 172.18.0.1/16 dev docker0\naddr del 172.17.0.1/16 dev docker0\n");
    daemon.wait_for_finding("nomad_allocation_stranded", "web.web[0]");

    let mut written =
        vec![daemon.metrics().text, daemon.status().to_string(), format!("{:?}", daemon.log())];
    written.extend([daemon.stop_and_read_stderr(), std::fs::read_to_string(seen).unwrap()]);
    assert!(written.iter().all(|text| !text.is_empty() && !text.contains(&token)));
    client.wait_for_meta(&cluster, "netdrift.networks", None);
}

#[test]
fn a_token_that_is_missing_refused_or_blind_to_allocations_fails_the_check_and_repairs_nothing() {
    let cluster = Cluster::secured();
    let node = cluster.add_node();
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    add_docker0(&node);
    let keys = format!(
        "{}{}token_file = {:?}\n",
        tls_keys(&cluster),
        client.reload_command(),
        node.path("token")
    );
    let mut daemon = Daemon::on(&node).config(&format!("[nomad]\n{keys}")).start();
    wait_for_failure(&daemon, "cannot read the token file");

    let shipped = Cluster::shipped("policy.hcl");
    let without_jobs = &shipped[..shipped.find("namespace").unwrap()];
    for (token, cause) in [
        ("11111111-2222-3333-4444-555555555555".to_owned(), "/v1/agent/self"),
        (cluster.token("no-jobs", without_jobs), "cannot list allocations"),
        (
            cluster.token("one-namespace", &shipped.replace('*', "default")),
            "cannot list allocations",
        ),
    ] {
        node.write("token", format!("{token}\n"));
        daemon.restart();
        wait_for_failure(&daemon, cause);
        wait_for_failure(&daemon, "the token was refused");
        assert_no_repair(&daemon, &client);
        assert!(!daemon.process.stderr().contains(&token));
    }
    let doctor = node.netdrift("doctor --config").arg(daemon.config_file()).outcome();
    assert!(doctor.code == Some(1) && doctor.stdout.contains("read-job"), "{doctor:?}");

    node.write("token", cluster.token("netdrift", &shipped));
    wait_for_repairs(&daemon, "reload", "ok", 1);
}

#[test]
fn stop_stranded_fails_the_check_by_name_until_the_token_may_stop_allocations() {
    let cluster = Cluster::secured();
    let node = cluster.add_node();
    let _client = Client::start(&cluster, &node, "");
    let least = Cluster::shipped("policy.hcl");
    let token = node.write("token", cluster.token("netdrift", &least));
    let config =
        format!("[nomad]\nstop_stranded = true\ntoken_file = {token:?}\n{}", tls_keys(&cluster));
    let mut daemon = Daemon::on(&node).config(&config).start();
    wait_for_failure(&daemon, "nomad.stop_stranded needs a token with `alloc-lifecycle`");

    cluster.token("stop", &Cluster::shipped("policy-stop-stranded.hcl"));
    cluster.token("read-only", &least.replace("\"write\"", "\"read\""));
    node.write("token", cluster.token_with(&["read-only", "stop"]));
    daemon.restart();
    wait_for_failure(&daemon, "nomad.stop_stranded needs a token with `node {");

    let short_form = least.replace("capabilities = [\"read-job\"]", "policy = \"write\"");
    let role = json!({"Name": "netdrift", "Policies": [{"Name": "netdrift"}, {"Name": "stop"}]});
    cluster.post("/v1/acl/role", &role);
    let by_role =
        cluster.post("/v1/acl/token", &json!({"Type": "client", "Roles": [{"Name": "netdrift"}]}));
    for secret in [
        text(&by_role["SecretID"]).to_owned(),
        cluster.token_with(&["netdrift", "stop"]),
        cluster.token("short-form", &short_form),
        cluster.management_token.clone(),
    ] {
        node.write("token", secret);
        daemon.restart();
        wait_for_kinds(&daemon, &[]);
    }
}

#[test]
fn certificates_are_checked_both_ways_and_a_read_only_token_cannot_publish() {
    let cluster = Cluster::secured();
    let node = cluster.add_node();
    let _client = Client::start(&cluster, &node, "");
    let rules = Cluster::shipped("policy.hcl").replace("\"write\"", "\"read\"");
    let token = node.write("token", cluster.token("read-only", &rules));
    let good = format!("[nomad]\ntoken_file = {token:?}\n{}", tls_keys(&cluster));
    let launch = Daemon::on(&node).config(&good);
    let daemon = launch.clone().start();
    wait_for_kinds(&daemon, &[]);

    let without = |keys: &[&str]| {
        let kept = good.lines().filter(|line| !keys.iter().any(|key| line.starts_with(key)));
        kept.collect::<Vec<_>>().join("\n")
    };
    let [ca, not_the_ca, _] = cluster.tls_files();
    for (config, cause) in [
        (format!("{}\nca_file = {not_the_ca:?}", without(&["ca_file"])), "UnknownIssuer"),
        (without(&["cert_file", "key_file"]), "CertificateRequired"),
        (format!("{good}publish_meta = true"), "cannot write /v1/client/metadata"),
    ] {
        daemon.reload(&config);
        wait_for_failure(&daemon, cause);
    }

    drop(daemon);
    let without_ca = launch.config(&without(&["ca_file"]));
    node.write("authorities/ca.pem", std::fs::read(ca).unwrap());
    wait_for_kinds(&without_ca.clone().env("NOMAD_CAPATH", node.path("authorities")).start(), &[]);
    wait_for_kinds(&without_ca.env("NOMAD_SKIP_VERIFY", "true").start(), &[]);
}

#[test]
fn with_the_servers_down_the_check_fails_and_nothing_is_repaired() {
    let mut cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), DOCKER_NETWORK);
    let daemon = watch(&client, &client.repair_commands());

    cluster.kill_server();
    wait_for_failure(&daemon, "cannot read /v1/node/");
    add_docker0(&client.node);
    daemon.wait_for_finding("link_added", "docker0");
    assert_no_repair(&daemon, &client);
}

#[test]
fn while_the_kernel_cannot_be_read_the_check_fails_and_nothing_is_repaired() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    add_docker0(&node);
    node.ip("link add crowded up type bridge");
    // The missing token holds the repair back until the kernel's failure does.
    let config =
        format!("[nomad]\n{}token_file = {:?}", client.reload_command(), node.path("token"));
    let daemon = Daemon::on(&node).config(&config).start();
    daemon.process.pause();
    node.batch(local_routes(100_100, "crowded"));
    daemon.process.resume();
    daemon.wait_for_metric(r#"netdrift_limit_exceeded{limit="routes"}"#, 1);

    node.write("token", "11111111-2222-3333-4444-555555555555");
    wait_for_failure(&daemon, "the kernel's network cannot be read");
    assert_no_repair(&daemon, &client);

    node.ip("link del crowded");
    wait_for_repairs(&daemon, "reload", "ok", 1);
}

#[test]
fn an_address_on_another_machine_is_refused() {
    let cluster = Cluster::start();
    let launch = Daemon::on(&cluster.add_node()).config("[nomad]");
    let daemon = launch.env("NOMAD_ADDR", "http://10.0.0.1:4646").start();
    wait_for_failure(&daemon, "10.0.0.1 is not an address of this node");
}
