//! The web config's `http_server_config` section, which sets headers for every response.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};
use serde::Deserialize;

/// The headers that may be set, each with its allowed values. An empty list allows any value.
const ALLOWED: [(HeaderName, &[&str]); 5] = [
    (header::CONTENT_SECURITY_POLICY, &[]),
    (header::STRICT_TRANSPORT_SECURITY, &[]),
    (header::X_CONTENT_TYPE_OPTIONS, &["nosniff"]),
    (header::X_FRAME_OPTIONS, &["deny", "sameorigin"]),
    (header::X_XSS_PROTECTION, &[]),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HttpSection {
    /// This key is accepted and ignored. It only permits HTTP/2, and every client that speaks
    /// HTTP/2 also speaks HTTP/1.1.
    #[serde(rename = "http2")]
    _http2: Option<bool>,
    headers: Option<BTreeMap<String, Option<String>>>,
}

impl HttpSection {
    pub(super) fn build(self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in self.headers.unwrap_or_default() {
            let refusal = |why: &str| format!("http_server_config: the header {name:?} {why}");
            let mut allowed = ALLOWED.into_iter();
            let (known, values) = allowed
                .find(|(known, _)| known.as_str().eq_ignore_ascii_case(name.trim()))
                .with_context(|| refusal("cannot be set"))?;
            let value = value.as_deref().unwrap_or_default().trim();
            ensure!(
                value.is_empty()
                    || values.is_empty()
                    || values.iter().any(|choice| choice.eq_ignore_ascii_case(value)),
                refusal(&format!("must be {}", values.join(" or ")))
            );
            let value =
                HeaderValue::from_str(value).ok().with_context(|| refusal("is not one line"))?;
            headers.extend((!value.is_empty()).then_some((known, value)));
        }
        Ok(headers)
    }
}

/// Adds the configured headers to a response, replacing those of the same name. The page's own
/// Content-Security-Policy stays: browsers enforce both, so a second policy can only tighten it.
pub(super) fn add(configured: &HeaderMap, response_headers: &mut HeaderMap) {
    for (name, value) in configured {
        if name != header::CONTENT_SECURITY_POLICY {
            response_headers.remove(name);
        }
        response_headers.append(name, value.clone());
    }
}
