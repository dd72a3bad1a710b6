//! Certificates and private keys in PEM files.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, PrivateKeyDer,
    pem::{Error, PemObject},
};

use super::small_file;

/// Several times a distribution's whole CA bundle.
const MAX_KIB: u64 = 1024;

/// Every certificate in the file, in order; at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    Pem::read(path)?.certificates()
}

pub struct Pem {
    bytes: Vec<u8>,
    /// Names it in errors.
    pub origin: String,
}

impl Pem {
    pub fn new(mut bytes: Vec<u8>, origin: String) -> Self {
        // Windows editors save a byte order mark, which would hide the first BEGIN line.
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        Self { bytes, origin }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let origin = path.display().to_string();
        Ok(Self::new(small_file::read(path, &origin, MAX_KIB)?, origin))
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&self.bytes)
            .collect::<Result<_, _>>()
            .map_err(|_| self.damaged())?;
        ensure!(!certificates.is_empty(), "{} holds no PEM certificate", self.origin);
        Ok(certificates)
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.bytes).map_err(|error| match error {
            Error::NoItemsFound => anyhow!("{} holds no unencrypted PEM private key", self.origin),
            _ => self.damaged(),
        })
    }

    /// Leaves out the parser's own message, which can quote a line of a key.
    fn damaged(&self) -> anyhow::Error {
        anyhow!("{} is not valid PEM: is it cut short?", self.origin)
    }
}
