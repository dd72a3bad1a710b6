//! The web config's `tls_server_config` section, and the TLS settings that are made from it. This
//! file also reads the names in a client's certificate, for `client_allowed_sans`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig, SupportedProtocolVersion};
use yasna::Tag;
use yasna::models::TaggedDerValue;

use super::algorithms;
use crate::os::pem::Pem;

/// The object identifier of X.509's subjectAltName extension, 2.5.29.17, in DER.
const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 0x11];
/// The tag of the field of a certificate that holds its extensions.
const EXTENSIONS_TAG: u64 = 3;
// These tags tell the kinds of subject alternative name apart.
const EMAIL_TAG: u64 = 1;
const DNS_TAG: u64 = 2;
const URI_TAG: u64 = 6;
const ADDRESS_TAG: u64 = 7;

/// The section as it is written. Every key is optional and an empty text counts as absent, since
/// templates write unused keys with no value or with an empty one.
#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsSection {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_auth_type: Option<String>,
    client_allowed_sans: Option<Vec<String>>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    cipher_suites: Option<Vec<String>>,
    curve_preferences: Option<Vec<String>>,
    prefer_server_cipher_suites: Option<bool>,
}

/// Whether a client must show a certificate. The variants are ordered from weakest to strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum ClientAuth {
    None,
    IfGiven,
    Required,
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
    /// If there is a list, a client's certificate must have one of these names.
    pub allowed_names: Option<Arc<[String]>>,
}

impl TlsSection {
    /// Resolves relative paths against `folder`, and returns the paths of all files that are named.
    pub fn locate_files(&mut self, folder: &Path) -> Vec<PathBuf> {
        let locate = |file: &mut Option<PathBuf>| {
            *file =
                file.take().filter(|path| *path != PathBuf::new()).map(|path| folder.join(path));
            file.clone()
        };
        let files = [&mut self.cert_file, &mut self.key_file, &mut self.client_ca_file];
        files.into_iter().filter_map(locate).collect()
    }

    /// Checks the section and reads its files. Returns `None` if the section sets nothing.
    pub fn build(mut self) -> Result<Option<Tls>> {
        for text in [&mut self.cert, &mut self.key, &mut self.client_ca, &mut self.client_auth_type]
        {
            text.take_if(|text| text.trim().is_empty());
        }
        if self == Self::default() {
            return Ok(None);
        }
        let client_auth = self.client_auth()?;
        let allowed_names = self.allowed_names(client_auth)?;
        let provider = Arc::new(self.provider()?);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions()?)
            .context("cipher_suites has none that max_version allows")?
            .with_client_cert_verifier(self.client_verifier(client_auth, provider)?);

        let required = |key: &str, text: &Option<String>, file: &Option<PathBuf>| {
            pem(key, text, file)?
                .with_context(|| format!("tls_server_config needs {key}_file or {key}"))
        };
        let certificate = required("cert", &self.cert, &self.cert_file)?;
        let key = required("key", &self.key, &self.key_file)?;
        let config = builder.with_single_cert(certificate.certificates()?, key.private_key()?);
        let (key, certificate) = (key.origin, certificate.origin);
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => anyhow!("{key} is not the key of {certificate}"),
            _ => anyhow!("cannot use {certificate} with {key}: {error}"),
        })?;
        config.ignore_client_order = self.prefer_server_cipher_suites == Some(true);
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Scrapers keep their connection, so resumption would only cost memory.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Some(Tls { acceptor: Arc::new(config).into(), client_auth, allowed_names }))
    }

    fn client_auth(&self) -> Result<ClientAuth> {
        Ok(match self.client_auth_type.as_deref().map(str::trim) {
            None | Some("NoClientCert") => ClientAuth::None,
            Some("VerifyClientCertIfGiven") => ClientAuth::IfGiven,
            Some("RequireAndVerifyClientCert") => ClientAuth::Required,
            Some(name @ ("RequestClientCert" | "RequireAnyClientCert" | "RequireClientCert")) => {
                bail!(
                    "client_auth_type: {name} would take any certificate unverified; use \
                 RequireAndVerifyClientCert"
                )
            }
            Some(other) => bail!(
                "client_auth_type: {other:?} is not NoClientCert, VerifyClientCertIfGiven or \
                 RequireAndVerifyClientCert"
            ),
        })
    }

    fn allowed_names(&self, client_auth: ClientAuth) -> Result<Option<Arc<[String]>>> {
        let Some(names) = &self.client_allowed_sans else {
            return Ok(None);
        };
        ensure!(!names.is_empty(), "client_allowed_sans is empty, so no client would pass");
        ensure!(
            client_auth == ClientAuth::Required,
            "client_allowed_sans needs `client_auth_type: RequireAndVerifyClientCert`"
        );
        Ok(Some(names.iter().map(|name| name.trim().to_owned()).collect()))
    }

    fn versions(&self) -> Result<Vec<&'static SupportedProtocolVersion>> {
        let allowed =
            self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        ensure!(!allowed.is_empty(), "min_version is above max_version");
        let all =
            [(Version::Tls13, &rustls::version::TLS13), (Version::Tls12, &rustls::version::TLS12)];
        Ok(all
            .into_iter()
            .filter_map(|(name, version)| allowed.contains(&name).then_some(version))
            .collect())
    }

    fn provider(&self) -> Result<CryptoProvider> {
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is small and simple to build"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        let suites =
            self.cipher_suites.as_deref().filter(|_| self.min_version < Some(Version::Tls13));
        algorithms::keep_suites(&mut provider, suites.unwrap_or_default())?;
        algorithms::keep_curves(
            &mut provider,
            self.curve_preferences.as_deref().unwrap_or_default(),
        )?;
        Ok(provider)
    }

    fn client_verifier(
        &self,
        client_auth: ClientAuth,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>> {
        if client_auth == ClientAuth::None {
            ensure!(
                self.client_ca.is_none() && self.client_ca_file.is_none(),
                "the client CA would not be used: add `client_auth_type: RequireAndVerifyClientCert`"
            );
            return Ok(WebPkiClientVerifier::no_client_auth());
        }
        let authorities = pem("client_ca", &self.client_ca, &self.client_ca_file)?
            .context("client_auth_type needs client_ca_file or client_ca")?;
        let mut roots = RootCertStore::empty();
        for certificate in authorities.certificates()? {
            roots
                .add(certificate)
                .with_context(|| format!("cannot use {} as a CA", authorities.origin))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if client_auth == ClientAuth::IfGiven {
            verifier = verifier.allow_unauthenticated();
        }
        Ok(verifier.build()?)
    }
}

/// Reads PEM data that is given inline or as a file. As in the exporter-toolkit, the file wins if
/// both are given.
fn pem(key: &str, text: &Option<String>, file: &Option<PathBuf>) -> Result<Option<Pem>> {
    let inline = || text.clone().map(|text| Pem::new(text.into_bytes(), format!("`{key}`")));
    Ok(file.as_deref().map(Pem::read).transpose()?.or_else(inline))
}

/// Returns the subject alternative names of a DER certificate, written as Go writes them. A
/// certificate that cannot be parsed has none.
pub(super) fn subject_alt_names(certificate: &[u8]) -> Vec<String> {
    let names =
        alt_name_extension(certificate).map(|value| sequence_members(&value)).unwrap_or_default();
    let text = |name: &TaggedDerValue| match name.tag().tag_number {
        EMAIL_TAG | DNS_TAG | URI_TAG => String::from_utf8(name.value().to_vec()).ok(),
        ADDRESS_TAG => {
            let ipv4 = <[u8; 4]>::try_from(name.value()).map(IpAddr::from);
            let address = ipv4.or(<[u8; 16]>::try_from(name.value()).map(IpAddr::from));
            Some(address.ok()?.to_canonical().to_string())
        }
        _ => None,
    };
    names.iter().filter_map(text).collect()
}

/// Returns the DER value of the certificate's subjectAltName extension.
fn alt_name_extension(certificate: &[u8]) -> Option<Vec<u8>> {
    let members = |value: &TaggedDerValue| {
        sequence_members(&yasna::construct_der(|writer| writer.write_tagged_der(value)))
    };
    let signed = members(sequence_members(certificate).first()?);
    let extensions = signed.iter().find(|field| field.tag() == Tag::context(EXTENSIONS_TAG))?;
    sequence_members(extensions.value()).iter().map(members).find_map(|parts| match &parts[..] {
        [id, .., value] if id.value() == SUBJECT_ALT_NAME => Some(value.value().to_vec()),
        _ => None,
    })
}

/// Returns the members of a DER sequence, or none if it cannot be parsed.
fn sequence_members(sequence: &[u8]) -> Vec<TaggedDerValue> {
    yasna::parse_der(sequence, |reader| {
        reader.collect_sequence_of(|member| member.read_tagged_der())
    })
    .unwrap_or_default()
}
