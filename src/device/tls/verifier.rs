//! Judges a device's certificate by the endpoint's `tls` settings.

use std::sync::{Arc, Mutex};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

use crate::config::{Fingerprint, Tls, Trust};
use crate::threads::lock;

/// How a certificate that is not the pinned one is refused.
pub const NOT_PINNED: CertificateError = CertificateError::ApplicationVerificationFailure;

#[derive(Debug)]
pub struct Verifier {
    pub settings: Arc<Tls>,
    /// Of the certificate that the device showed last, whether it was accepted or not.
    pub seen: Mutex<Option<Fingerprint>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fingerprint = Fingerprint::of(certificate);
        *lock(&self.seen) = Some(fingerprint);
        let authorities = match &self.settings.trust {
            _ if !self.settings.verify => return Ok(ServerCertVerified::assertion()),
            Trust::Pinned(pin) if *pin == fingerprint => return Ok(ServerCertVerified::assertion()),
            Trust::Pinned(_) => return Err(NOT_PINNED.into()),
            Trust::Host(host) => host.get(),
            Trust::CaFile(file) => file,
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let (roots, algorithms) = (&authorities.roots, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms) {
            // OpenSSL marks a self-signed certificate as a CA's. Its dates were checked first.
            Err(error)
                if is_ca_certificate(&error) && authorities.fingerprints.contains(&fingerprint) => {
            }
            Err(error) if is_ca_certificate(&error) => {
                return Err(CertificateError::UnknownIssuer.into());
            }
            result => result?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_with_key(certificate, |key| {
            let key = webpki::RawPublicKeyEntity::try_from(key)
                .map_err(|_| CertificateError::BadEncoding)?;
            // In TLS 1.2 a scheme leaves the curve open.
            let schemes =
                self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
            let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
            let is_valid = algorithms.any(|algorithm| {
                key.verify_signature(*algorithm, message, signed.signature()).is_ok()
            });
            is_valid
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into())
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_with_key(certificate, |key| {
            verify_tls13_signature_with_raw_key(message, key, signed, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// The signature proves that the device has the certificate's key. Only that key is read,
    /// because rustls's own functions refuse the X.509 version 1 certificates of old firmware.
    fn verify_with_key(
        &self,
        certificate: &CertificateDer,
        verify: impl FnOnce(&SubjectPublicKeyInfoDer) -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.settings.verify {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let anchor = webpki::anchor_from_trusted_cert(certificate)
            .map_err(|_| CertificateError::BadEncoding)?;
        verify(&webpki::spki_for_anchor(&anchor))
    }
}

fn is_ca_certificate(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}
