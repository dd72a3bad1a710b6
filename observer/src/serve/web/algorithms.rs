//! Go's names for cipher suites and curves, and which of them rustls has.

use anyhow::{Result, bail, ensure};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::{CipherSuite, NamedGroup, SupportedCipherSuite};

/// `None` is a name that Go knows and rustls does not offer.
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

/// As in Go, the list decides nothing about TLS 1.3.
pub(super) fn keep_suites(provider: &mut CryptoProvider, listed: &[String]) -> Result<()> {
    if let Some(chosen) = choose("cipher_suites", listed, SUITES)? {
        let place = |own: &SupportedCipherSuite| chosen.iter().position(|one| *one == own.suite());
        let is_tls13 = |own: &SupportedCipherSuite| own.tls13().is_some();
        provider.cipher_suites.retain(|own| is_tls13(own) || place(own).is_some());
        provider.cipher_suites.sort_by_key(|own| place(own).unwrap_or(usize::MAX));
    }
    Ok(())
}

pub(super) fn keep_curves(provider: &mut CryptoProvider, listed: &[String]) -> Result<()> {
    if let Some(chosen) = choose("curve_preferences", listed, CURVES)? {
        provider.kx_groups.retain(|group| chosen.contains(&group.name()));
        provider.kx_groups.sort_by_key(|group| chosen.iter().position(|one| *one == group.name()));
    }
    Ok(())
}

/// `None` for an empty list, which leaves the defaults.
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
        let offered = known.iter().filter_map(|(name, own)| own.map(|_| *name));
        let (lacking, offered) = (lacking.join(", "), offered.collect::<Vec<&str>>().join(", "));
        ensure!(
            !chosen.is_empty(),
            "{key}: netdrift does not offer {lacking}; add one of {offered}"
        );
        log::info!("{key}: netdrift does not offer {lacking}, and uses the others");
    }
    Ok(Some(chosen).filter(|chosen| !chosen.is_empty()))
}
