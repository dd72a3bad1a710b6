//! The `tls_server_config` section, and the TLS settings made from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig};

use crate::pem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSection {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_ca_file: Option<PathBuf>,
    #[serde(default)]
    client_auth_type: ClientAuth,
    min_version: Option<Version>,
    max_version: Option<Version>,
}

/// Go's names, weakest first. Those that accept a certificate unverified are left out.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, PartialOrd)]
pub enum ClientAuth {
    #[default]
    NoClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

#[derive(Clone, Copy, Deserialize, PartialEq, PartialOrd)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls12,
    Tls13,
}

#[derive(Clone)]
pub struct Tls {
    pub acceptor: TlsAcceptor,
    pub client_auth: ClientAuth,
}

impl TlsSection {
    /// Makes relative paths start at `folder`, and returns them all.
    pub fn locate_files(&mut self, folder: &Path) -> Vec<PathBuf> {
        [&mut self.cert_file, &mut self.key_file]
            .into_iter()
            .chain(&mut self.client_ca_file)
            .map(|path| {
                *path = folder.join(&path);
                path.clone()
            })
            .collect()
    }

    pub fn build(&self) -> Result<Tls> {
        let allowed =
            self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        ensure!(!allowed.is_empty(), "min_version is above max_version");
        let versions: Vec<_> =
            [(Version::Tls13, &rustls::version::TLS13), (Version::Tls12, &rustls::version::TLS12)]
                .into_iter()
                .filter_map(|(name, version)| allowed.contains(&name).then_some(version))
                .collect();

        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is small and simple to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)?
            .with_client_cert_verifier(self.client_verifier(provider)?)
            .with_single_cert(
                pem::certificates(&self.cert_file)?,
                pem::private_key(&self.key_file)?,
            )
            .map_err(|error| {
                let (key, certificate) = (self.key_file.display(), self.cert_file.display());
                match error {
                    rustls::Error::InconsistentKeys(_) => {
                        anyhow!("{key} is not the key of {certificate}")
                    }
                    _ => anyhow!("cannot use {certificate} with {key}: {error}"),
                }
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Scrapers keep their connection, so resumption would only cost memory.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Tls { acceptor: Arc::new(config).into(), client_auth: self.client_auth_type })
    }

    fn client_verifier(
        &self,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>> {
        let path = match (&self.client_ca_file, self.client_auth_type) {
            (None, ClientAuth::NoClientCert) => return Ok(WebPkiClientVerifier::no_client_auth()),
            (None, _) => bail!("client_auth_type needs a client_ca_file"),
            (Some(_), ClientAuth::NoClientCert) => {
                bail!(
                    "client_ca_file would not be used: add `client_auth_type: \
                     RequireAndVerifyClientCert`"
                )
            }
            (Some(path), _) => path,
        };
        let mut roots = RootCertStore::empty();
        for certificate in pem::certificates(path)? {
            roots
                .add(certificate)
                .with_context(|| format!("cannot use {} as a CA", path.display()))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if self.client_auth_type == ClientAuth::VerifyClientCertIfGiven {
            verifier = verifier.allow_unauthenticated();
        }
        Ok(verifier.build()?)
    }
}
