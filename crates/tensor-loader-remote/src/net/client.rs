//! Pools of connections.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Client;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

use super::per_process::PerProcess;

/// Plain HTTP has a pool of its own, so that it works without certificates and does not wait for them to load.
#[derive(Debug)]
pub(super) struct Clients {
    plain: PerProcess<Client>,
    secure: PerProcess<Client>,
    /// A file of certificates to trust in place of the system's.
    authorities: Option<PathBuf>,
}

impl Clients {
    pub(super) fn new(authorities: Option<PathBuf>) -> Self {
        Self { plain: PerProcess::new(), secure: PerProcess::new(), authorities }
    }

    pub(super) fn get(&self, url: &Url) -> io::Result<Client> {
        match (url.scheme(), &self.authorities) {
            ("http", _) => self.plain.get(|| build(Some(RootCertStore::empty()))),
            (_, Some(file)) => self.secure.get(|| build(Some(read_authorities(file)?))),
            (_, None) => self.secure.get(|| build(None)),
        }
    }
}

fn build(roots: Option<RootCertStore>) -> io::Result<Client> {
    // Naming the provider leaves the process's default one to the program.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .and_then(|tls| match roots {
            Some(roots) => Ok(tls.with_root_certificates(roots)),
            None => tls.with_platform_verifier(),
        })
        .map_err(io::Error::other)?;
    Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("tensor-loader/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        // HTTP/2 would put all ranges on one connection, and stores limit the speed of each.
        .http1_only()
        .build()
        .map_err(io::Error::other)
}

fn read_authorities(file: &Path) -> io::Result<RootCertStore> {
    let certificates =
        CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|cause| io::Error::other(format!("the certificates in {}: {cause}", file.display())))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}
