//! Maps the web config's names for cipher suites and curves, which are Go's, to those of rustls.

use anyhow::{Result, bail, ensure};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::{CipherSuite, NamedGroup, SupportedCipherSuite};

/// Go's names, each with its rustls algorithm, or with `None` if rustls does not offer it.
type Names<T> = [(&'static str, Option<T>)];

const SUITES: &Names<CipherSuite> = &[
    ("TLS_AES_128_GCM_SHA256", Some(CipherSuite::TLS13_AES_128_GCM_SHA256)),
    ("TLS_AES_256_GCM_SHA384", Some(CipherSuite::TLS13_AES_256_GCM_SHA384)),
    ("TLS_CHACHA20_POLY1305_SHA256", Some(CipherSuite::TLS13_CHACHA20_POLY1305_SHA256)),
    (
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ),
    (
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ),
    (
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
        Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ),
    (
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ),
    (
        "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ),
    (
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
        Some(CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
    ),
    ("TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", None),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", None),
    ("TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", None),
    ("TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", None),
    ("TLS_RSA_WITH_AES_128_CBC_SHA", None),
    ("TLS_RSA_WITH_AES_256_CBC_SHA", None),
    ("TLS_RSA_WITH_AES_128_GCM_SHA256", None),
    ("TLS_RSA_WITH_AES_256_GCM_SHA384", None),
];

const CURVES: &Names<NamedGroup> = &[
    ("X25519", Some(NamedGroup::X25519)),
    ("CurveP256", Some(NamedGroup::secp256r1)),
    ("CurveP384", Some(NamedGroup::secp384r1)),
    ("CurveP521", None),
    ("X25519MLKEM768", None),
];

/// Keeps only the listed cipher suites, in the listed order. As in Go, the suites of TLS 1.3 stay
/// whether or not they are listed.
pub(super) fn keep_suites(provider: &mut CryptoProvider, listed: &[String]) -> Result<()> {
    if let Some(chosen) = choose("cipher_suites", listed, SUITES)? {
        let rank = |suite: &SupportedCipherSuite| {
            chosen.iter().position(|wanted| *wanted == suite.suite())
        };
        let is_tls13 = |suite: &SupportedCipherSuite| suite.tls13().is_some();
        provider.cipher_suites.retain(|suite| is_tls13(suite) || rank(suite).is_some());
        provider.cipher_suites.sort_by_key(|suite| rank(suite).unwrap_or(usize::MAX));
    }
    Ok(())
}

/// Keeps only the listed curves, in the listed order.
pub(super) fn keep_curves(provider: &mut CryptoProvider, listed: &[String]) -> Result<()> {
    if let Some(chosen) = choose("curve_preferences", listed, CURVES)? {
        provider.kx_groups.retain(|group| chosen.contains(&group.name()));
        provider
            .kx_groups
            .sort_by_key(|group| chosen.iter().position(|wanted| *wanted == group.name()));
    }
    Ok(())
}

/// Returns those of the listed algorithms that rustls offers, or `None` for an empty list, which
/// leaves the defaults. `key` names the setting in messages.
fn choose<T: Copy>(key: &str, listed: &[String], known: &Names<T>) -> Result<Option<Vec<T>>> {
    let (mut chosen, mut lacking): (Vec<T>, Vec<&str>) = Default::default();
    for name in listed {
        match known.iter().find(|(known, _)| *known == name.trim()) {
            Some((_, Some(algorithm))) => chosen.push(*algorithm),
            Some((name, None)) => lacking.push(name),
            None => bail!("{key}: {name:?} is not known"),
        }
    }
    if !lacking.is_empty() {
        let offered = known.iter().filter_map(|(name, algorithm)| algorithm.map(|_| *name));
        let (lacking, offered) = (lacking.join(", "), offered.collect::<Vec<&str>>().join(", "));
        ensure!(
            !chosen.is_empty(),
            "{key}: netdrift does not offer {lacking}; add one of {offered}"
        );
        log::info!("{key}: netdrift does not offer {lacking}, and uses the others");
    }
    Ok(Some(chosen).filter(|chosen| !chosen.is_empty()))
}
