//! TLS and passwords.

use std::fs;

use netdrift_tests::pki::Authority;
use netdrift_tests::{Daemon, Node, Run, http};

use super::secured::{MUTUAL_TLS, PASSWORD, Secured, TLS, USERS};

#[test]
fn prometheus_scrapes_over_mutual_tls_with_a_password() {
    let server = Secured::start(&format!("{MUTUAL_TLS}{USERS}"));
    let target = server.scraped_by_prometheus(Some(&server.ours), PASSWORD);
    assert_eq!(target["health"], "up", "{target}");
}

#[test]
fn prometheus_is_refused_with_a_wrong_password() {
    let server = Secured::start(&format!("{MUTUAL_TLS}{USERS}"));
    let target = server.scraped_by_prometheus(Some(&server.ours), "wrong horse");
    assert!(target["lastError"].to_string().contains("401"), "{target}");
}

#[test]
fn prometheus_is_refused_without_a_certificate() {
    let server = Secured::start(MUTUAL_TLS);
    let target = server.scraped_by_prometheus(None, PASSWORD);
    assert_eq!(target["health"], "down", "{target}");
    assert!(http::get(&server.node, Daemon::PORT, "/metrics").is_err());
}

#[test]
fn a_strangers_certificate_is_refused_also_where_none_is_required() {
    for mode in ["RequireAndVerifyClientCert", "VerifyClientCertIfGiven"] {
        let server = Secured::start(&MUTUAL_TLS.replace("RequireAndVerifyClientCert", mode));
        let theirs = Authority::new(server.node.path("theirs"));
        theirs.issue("client");
        server.replace_client(&theirs, "client");
        let refused = server.scrape(&server.ours, &[]);
        assert_ne!(refused.code, Some(0), "{mode}");
        assert_eq!(refused.stdout, "", "{mode}");
    }
}

#[test]
fn a_renewed_certificate_applies_once_its_key_has_arrived() {
    let server = Secured::start(TLS);
    let next = Authority::new(server.node.path("next"));
    next.issue("server");
    let renew = |file| fs::rename(next.path(file), server.ours.path(file)).unwrap();

    renew("server.crt");
    assert_eq!(server.scrape(&server.ours, &[]).code, Some(0));
    server.daemon.wait_for_line(&["is not the key of"]);
    renew("server.key");
    assert_eq!(server.scrape(&next, &[]).code, Some(0));
    assert_ne!(server.scrape(&server.ours, &[]).code, Some(0));
}

#[test]
fn min_version_shuts_older_clients_out() {
    for (setting, accepted) in [("", true), ("  min_version: TLS13\n", false)] {
        let server = Secured::start(&format!("{TLS}{setting}"));
        let outcome = server.scrape(&server.ours, &["--tls-max", "1.2"]);
        assert_eq!(outcome.code == Some(0), accepted, "{outcome:?}");
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    let node = Node::empty();
    let file = node.write("web.yml", format!("{TLS}  curve_preferences: [CurveP521]\n"));
    let outcome = Daemon::on(&node).arg("--web.config.file").arg(file).outcome();
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stderr.contains("curve_preferences"), "{outcome:?}");
}

#[test]
fn inline_certificates_and_keys_serve_as_files_do() {
    let server = Secured::start(TLS);
    let next = Authority::new(server.node.path("next"));
    next.issue("server");
    let block = |file| fs::read_to_string(file).unwrap().replace('\n', "\n    ");
    let [cert, key, ca] =
        [next.path("server.crt"), next.path("server.key"), server.ours.path("ca.crt")].map(block);
    server.set_config(&format!(
        "tls_server_config:\n  cert: |\n    {cert}\n  key: |\n    {key}\n  client_ca: |\n    {ca}\n  \
         client_auth_type: RequireAndVerifyClientCert\n"
    ));
    assert_eq!(server.scrape(&next, &[]).code, Some(0));
    server.replace_client(&next, "server");
    assert_ne!(server.scrape(&next, &[]).code, Some(0));
}

#[test]
fn only_a_certificate_with_an_allowed_name_passes() {
    let allowed = "[127.0.0.1, '2001:db8::7', scraper.example, ops@example.org, 'spiffe://a/b']";
    let config =
        |names| MUTUAL_TLS.replace("  client_auth_type", &format!("{names}  client_auth_type"));
    let server = Secured::start(&config(format!("  client_allowed_sans: {allowed}\n")));
    for (names, passes) in [
        ("DNS:other.example,DNS:scraper.example", true),
        ("IP:2001:db8:0::7", true),
        ("email:ops@example.org", true),
        ("URI:spiffe://a/b", true),
        ("DNS:*.example", false),
        ("IP:192.0.2.9,DNS:scraper.example.org", false),
    ] {
        server.ours.issue_with_names("client", names);
        assert_eq!(server.scrape(&server.ours, &[]).code == Some(0), passes, "{names}");
    }
    server.daemon.wait_for_line(&["127.0.0.1", "client_allowed_sans", "scraper.example.org"]);

    server.set_config(&config(String::new()));
    assert!(server.scrape(&server.ours, &[]).stderr.contains("403"));
    server.daemon.wait_for_line(&["takes a restart"]);
}

#[test]
fn a_handshake_uses_only_the_listed_suites_and_curves() {
    let server = Secured::start(&format!(
        "{TLS}  prefer_server_cipher_suites: true\n  curve_preferences: [CurveP521, CurveP256]\n  \
         cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]\n"
    ));
    for (arguments, passes) in [
        ("--tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-GCM-SHA256", true),
        ("--tls-max 1.2 --ciphers ECDHE-ECDSA-AES256-GCM-SHA384", false),
        ("--tlsv1.3 --curves P-256", true),
        ("--tlsv1.3 --curves X25519", false),
    ] {
        let outcome = server.scrape(&server.ours, &Vec::from_iter(arguments.split(' ')));
        assert_eq!(outcome.code == Some(0), passes, "{arguments}: {outcome:?}");
    }
}

#[test]
fn a_refused_certificate_is_logged_once_with_its_cause() {
    let mut server = Secured::start(MUTUAL_TLS);
    let theirs = Authority::new(server.node.path("theirs"));
    theirs.issue("client");
    let sign = "openssl req -new -nodes -subj /CN=a -keyout client.key -newkey ec \
                -pkeyopt ec_paramgen_curve:$0 | openssl x509 -req -CA ca.crt -CAkey ca.key -out client.crt $1";
    let sign = |curve, options| {
        let mut shell = server.node.command("sh");
        shell
            .args(["-c", &format!("cd {}; {sign}", server.ours.path("").display()), curve, options])
            .succeed();
    };
    let extensions = server.node.write("extensions", "basicConstraints=CA:FALSE");
    let with_extensions = format!("-extfile {}", extensions.display());
    let kinds: [(&dyn Fn(), &str); 4] = [
        (&|| server.replace_client(&theirs, "client"), "no CA in client_ca_file"),
        (&|| server.replace_client(&server.ours, "ca"), "self-signed"),
        (&|| sign("P-256", ""), "X.509 v1"),
        (&|| sign("P-521", &with_extensions), "P-521"),
    ];
    for (issue, cause) in kinds {
        issue();
        for _ in 0..3 {
            assert_ne!(server.scrape(&server.ours, &[]).code, Some(0), "{cause}");
        }
        server.daemon.wait_for_line(&["refused the client certificate of 127.0.0.1", cause]);
    }
    let log = server.daemon.stop_and_read_stderr();
    assert_eq!(log.matches("refused the client certificate").count(), 4, "{log}");
}
