//! Certificates, and an HTTPS device that gives one reply to every request.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    HandshakeKind, ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion,
};

use crate::support::{Listener, unused_address};

type Change = fn(CertificateParams) -> CertificateParams;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

#[derive(Clone)]
pub struct Identity {
    pub certificate: CertificateDer<'static>,
    pub pem: String,
    pub key: Vec<u8>,
}

/// For the address that every device of this process has.
fn parameters(is_ca: bool) -> CertificateParams {
    let address = unused_address();
    let mut parameters = CertificateParams::new([address.ip().to_string()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, format!("Test {}", address.port()));
    parameters.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    parameters
}

impl Authority {
    pub fn new() -> Self {
        Self(CertifiedIssuer::self_signed(parameters(true), KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, change: Change) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity::new(&change(parameters(false)).signed_by(&key, &self.0).unwrap(), &key)
    }
}

impl Identity {
    fn new(certificate: &rcgen::Certificate, key: &KeyPair) -> Self {
        Self {
            certificate: certificate.der().clone(),
            pem: certificate.pem(),
            key: key.serialize_der(),
        }
    }

    /// Marked as a CA's, as `openssl req -x509` does.
    pub fn self_signed(change: Change) -> Self {
        let key = KeyPair::generate().unwrap();
        Self::new(&change(parameters(true)).self_signed(&key).unwrap(), &key)
    }

    pub fn fingerprint(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &self.certificate);
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// What the device does after each reply.
#[derive(Clone, Copy)]
pub enum Ending {
    Keep,
    UpdateKeys,
    SendStrayReply,
    CloseTls,
    CloseTcp,
}

#[derive(Default)]
struct Record {
    /// Of each connection that brought a request.
    handshakes: Vec<HandshakeKind>,
    requests: usize,
}

pub struct TlsDevice {
    listener: Listener,
    record: Arc<Mutex<Record>>,
}

impl TlsDevice {
    pub fn start(
        identity: &Identity,
        version: &'static SupportedProtocolVersion,
        reply: &'static str,
        ending: Ending,
    ) -> Self {
        let key = PrivateKeyDer::try_from(&identity.key[..]).unwrap();
        let key = rustls::crypto::ring::sign::any_supported_type(&key).unwrap();
        let certified =
            SingleCertAndKey::from(CertifiedKey::new(vec![identity.certificate.clone()], key));
        #[expect(deprecated, reason = "HSP itself uses this provider")]
        let builder = ServerConfig::builder_with_protocol_versions(&[version]);
        let config =
            Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(certified)));
        let record = Arc::<Mutex<Record>>::default();
        let shared = record.clone();
        let listener = Listener::start(unused_address(), move |socket| {
            let stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            let record = shared.clone();
            // An error is HSP hanging up.
            thread::spawn(move || drop(serve(stream, reply, ending, &record)));
        });
        Self { listener, record }
    }

    pub fn url(&self) -> String {
        format!("https://{}/diag", self.listener.address)
    }

    pub fn handshakes(&self) -> Vec<HandshakeKind> {
        self.record.lock().unwrap().handshakes.clone()
    }

    pub fn requests(&self) -> usize {
        self.record.lock().unwrap().requests
    }
}

fn serve(
    mut stream: StreamOwned<ServerConnection, TcpStream>,
    reply: &str,
    ending: Ending,
    record: &Mutex<Record>,
) -> io::Result<()> {
    let mut is_first = true;
    while stream.read(&mut [0; 4096])? > 0 {
        let mut record = record.lock().unwrap();
        record.requests += 1;
        record
            .handshakes
            .extend(stream.conn.handshake_kind().filter(|_| std::mem::take(&mut is_first)));
        drop(record);
        // What follows the reply is a record of its own, but in the same write.
        stream.conn.writer().write_all(reply.as_bytes())?;
        match ending {
            Ending::Keep | Ending::CloseTcp => {}
            Ending::UpdateKeys => stream.conn.refresh_traffic_keys().unwrap(),
            Ending::SendStrayReply => {
                stream.conn.writer().write_all(reply.replace("42", "no").as_bytes())?
            }
            Ending::CloseTls => stream.conn.send_close_notify(),
        }
        stream.flush()?;
        if matches!(ending, Ending::CloseTls | Ending::CloseTcp) {
            break;
        }
    }
    Ok(())
}
