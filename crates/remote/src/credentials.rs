//! The token and certificates that a group of servers and clients share.
//!
//! One folder holds a token, a private authority's certificate, and a server and a client certificate signed by it.
//! The authority's key is thrown away, so nobody can sign another. Every server presents one fixed name: what a
//! client must know is that the server belongs to the group, at whatever address it was listed or discovered.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub(crate) const SERVER_NAME: &str = "server.blastema.invalid";
const AUTHORITY: &str = "authority.pem";
const TOKEN: &str = "token";
const SHORTEST_TOKEN: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("{} is missing; make credentials with `blastema credentials` and copy them to each machine", .0.display())]
    Missing(PathBuf),
    #[error("{} exists already; remove it or choose another folder", .0.display())]
    Exists(PathBuf),
    #[error("other users can read or change {0}; run `chmod 600 {0}`", .path.display())]
    Exposed { path: PathBuf },
    #[error("{}: {cause}", .path.display())]
    Unusable { path: PathBuf, cause: String },
}

type Result<T> = std::result::Result<T, CredentialsError>;

fn unusable(path: &Path, cause: impl ToString) -> CredentialsError {
    CredentialsError::Unusable { path: path.to_owned(), cause: cause.to_string() }
}

/// Writes new credentials into `folder`, for its owner alone. Existing ones are never overwritten.
pub fn create(folder: &Path) -> Result<()> {
    let mut files = certificates().map_err(|error| unusable(folder, error))?;
    files.push((TOKEN.into(), random_hex(32) + "\n"));
    if let Some(path) = files.iter().map(|(name, _)| folder.join(name)).find(|path| path.exists()) {
        return Err(CredentialsError::Exists(path));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| unusable(folder, error))?;
    files.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| unusable(&path, error))
    })
}

fn certificates() -> std::result::Result<Vec<(String, String)>, rcgen::Error> {
    let mut authority = CertificateParams::new([])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, format!("Blastema authority {}", random_hex(8)));
    let key = KeyPair::generate()?;
    let mut files = vec![(AUTHORITY.to_owned(), authority.self_signed(&key)?.pem())];
    let issuer = Issuer::new(authority, key);
    for (side, names, purpose) in [
        ("server", vec![SERVER_NAME.to_owned()], ExtendedKeyUsagePurpose::ServerAuth),
        ("client", vec![], ExtendedKeyUsagePurpose::ClientAuth),
    ] {
        let (mut parameters, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
        parameters.distinguished_name.push(DnType::CommonName, format!("Blastema {side}"));
        parameters.extended_key_usages.push(purpose);
        files.push((format!("{side}.pem"), parameters.signed_by(&key, &issuer)?.pem() + &key.serialize_pem()));
    }
    Ok(files)
}

pub(crate) fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    SystemRandom::new().fill(&mut random).expect("the system has a source of random numbers");
    hex(&random)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What one side needs of a folder: the authority, the token and its own certificate.
#[derive(Clone)]
pub struct Credentials<Config> {
    pub(crate) tls: Arc<Config>,
    pub(crate) token: String,
    /// A public name for the group, so that discovery can pass over other people's servers.
    pub(crate) group: String,
}

pub type ClientCredentials = Credentials<ClientConfig>;
pub type ServerCredentials = Credentials<ServerConfig>;

struct Identity {
    provider: Arc<rustls::crypto::CryptoProvider>,
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl ClientCredentials {
    pub fn load(folder: &Path) -> Result<Self> {
        Self::assemble(folder, "client.pem", |Identity { provider, roots, chain, key }| {
            let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            builder.with_root_certificates(roots).with_client_auth_cert(chain, key)
        })
    }
}

impl ServerCredentials {
    pub fn load(folder: &Path) -> Result<Self> {
        Self::assemble(folder, "server.pem", |Identity { provider, roots, chain, key }| {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build();
            let verifier = verifier.map_err(|error| rustls::Error::General(error.to_string()))?;
            let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            let mut config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)?;
            config.send_tls13_tickets = 0;
            Ok(config)
        })
    }
}

impl<Config> Credentials<Config> {
    fn assemble(
        folder: &Path,
        certificate: &str,
        configure: impl FnOnce(Identity) -> std::result::Result<Config, rustls::Error>,
    ) -> Result<Self> {
        let path = folder.join(TOKEN);
        let token = read_secret(&path)?.trim().to_owned();
        if token.len() < SHORTEST_TOKEN {
            return Err(unusable(&path, format!("a token needs at least {SHORTEST_TOKEN} characters")));
        }

        let path = folder.join(AUTHORITY);
        let authority = parse::<CertificateDer>(&path, &read(&path)?)?;
        let group = hex(&ring::digest::digest(&ring::digest::SHA256, &authority).as_ref()[..8]);
        let mut roots = RootCertStore::empty();
        roots.add(authority).map_err(|error| unusable(&path, error))?;

        let path = folder.join(certificate);
        let text = read_secret(&path)?;
        #[allow(deprecated, reason = "the provider with post-quantum key exchange needs a large C library")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let identity =
            Identity { provider, roots: roots.into(), chain: vec![parse(&path, &text)?], key: parse(&path, &text)? };
        Ok(Self { tls: configure(identity).map_err(|error| unusable(&path, error))?.into(), token, group })
    }
}

fn parse<T: PemObject>(path: &Path, text: &str) -> Result<T> {
    T::from_pem_slice(text.as_bytes()).map_err(|error| unusable(path, format!("not the expected PEM file ({error})")))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => CredentialsError::Missing(path.to_owned()),
        _ => unusable(path, error),
    })
}

fn read_secret(path: &Path) -> Result<String> {
    let text = read(path)?;
    let mode = fs::metadata(path).map_err(|error| unusable(path, error))?.permissions().mode();
    if mode & 0o077 == 0 { Ok(text) } else { Err(CredentialsError::Exposed { path: path.to_owned() }) }
}
