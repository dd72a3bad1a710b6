//! The API server's address and the credentials for it.
//!
//! They are read anew for each connection, so a rotated token or certificate applies at once.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hyper::Uri;
use tokio_rustls::rustls::pki_types::CertificateDer;

use crate::os::pem;
use crate::schedulers::files::read_token;
use crate::schedulers::tls::{Tls, Trust};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const HTTPS_PORT: u16 = 443;

pub(super) struct Access {
    pub(super) server: Server,
    pub(super) tls: Tls,
    pub(super) token: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Server {
    /// The host and port as the URL has them, for the `Host` header and for messages.
    pub(super) authority: String,
    pub(super) host: String,
    pub(super) port: u16,
    /// The path that precedes every API path, as with a proxy in front of several clusters.
    pub(super) prefix: String,
}

impl Server {
    pub(super) fn parse(url: &str) -> Result<Self> {
        // This check comes first, because the later errors quote the URL.
        ensure!(!url.contains(['@', '?']), "the server's URL cannot hold a password or a query");
        let uri: Uri = url.trim().parse().with_context(|| format!("`{url}` is not a URL"))?;
        let (Some("https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            bail!("the server's URL `{url}` must start with https://");
        };
        let has_port = authority.as_str() != authority.host();
        Ok(Self {
            authority: authority.to_string(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: (authority.port_u16().or((!has_port).then_some(HTTPS_PORT)))
                .with_context(|| format!("the port in `{url}` must be 1 to 65535"))?,
            prefix: uri.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl Access {
    /// Reads the address and the credentials that Kubernetes gives to every pod.
    pub(super) fn from_service_account() -> Result<Self> {
        let (Ok(host), Ok(port)) =
            (env::var("KUBERNETES_SERVICE_HOST"), env::var("KUBERNETES_SERVICE_PORT"))
        else {
            bail!("this is not a pod, so it has no service account; set kubernetes.kubeconfig");
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let folder = Path::new(SERVICE_ACCOUNT);
        let server = Server::parse(&format!("https://{host}:{port}"))?;
        let token = Some(read_token(&folder.join("token"))?);
        let trust = trust_in(pem::certificates(&folder.join("ca.crt"))?)?;
        let tls = Tls { server_name: server.host.clone(), trust, identity: None };
        Ok(Self { server, tls, token })
    }
}

pub(super) fn trust_in(certificates: Vec<CertificateDer<'static>>) -> Result<Trust> {
    Trust::from_roots(certificates).context("there is no usable CA certificate for the API server")
}
