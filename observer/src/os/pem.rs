//! Reads certificates and private keys from PEM files.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, PrivateKeyDer,
    pem::{Error, PemObject},
};

use super::small_file;

/// The size limit for a PEM file, which is several times a distribution's whole CA bundle.
const MAX_KIB: u64 = 1024;

/// Reads every certificate in the file, in order. A file with none is an error.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    Pem::read(path)?.certificates()
}

pub struct Pem {
    bytes: Vec<u8>,
    /// Where the bytes came from, for error messages.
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

    /// The error for invalid PEM. It leaves out the parser's message, which can quote part of a
    /// key.
    fn damaged(&self) -> anyhow::Error {
        anyhow!("{} is not valid PEM: is it cut short?", self.origin)
    }
}
