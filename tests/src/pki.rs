//! A certificate authority, made with `openssl`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{Run, tools};

pub struct Authority {
    folder: PathBuf,
}

impl Authority {
    /// Writes `ca.crt` and `ca.key` in `folder`, whose name becomes the authority's.
    pub fn new(folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).expect("a writable folder");
        let name = folder.file_name().expect("a named folder");
        let subject = format!("/CN={}", name.display());
        let authority = Self { folder };
        authority.request("ca", &subject).succeed();
        authority
    }

    /// Writes `NAME.crt` and `NAME.key`, good for a client, and for a server on 127.0.0.1.
    pub fn issue(&self, name: &str) {
        self.issue_for(name, "127.0.0.1");
    }

    pub fn issue_for(&self, name: &str, address: &str) {
        self.issue_with_names(name, &format!("IP:{address}"));
    }

    /// Issues a certificate for `names`, which are subject alternative names as `openssl` takes
    /// them.
    pub fn issue_with_names(&self, name: &str, names: &str) {
        self.request(name, &format!("/CN={name}"))
            .args(["-CA", "ca.crt", "-CAkey", "ca.key"])
            .args(["-addext", "basicConstraints=CA:FALSE"])
            .args(["-addext", &format!("subjectAltName={names}")])
            .succeed();
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    fn request(&self, name: &str, subject: &str) -> Command {
        let mut openssl = tools::command("openssl");
        openssl
            .args(["req", "-x509", "-nodes", "-days", "2", "-subj", subject])
            .args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
            .args(["-keyout", &format!("{name}.key")])
            .args(["-out", &format!("{name}.crt")])
            .current_dir(&self.folder);
        openssl
    }
}
