//! Why TLS failed, with the setting to look at.

use std::time::UNIX_EPOCH;

use rustls::pki_types::UnixTime;
use rustls::{
    AlertDescription as Alert, CertificateError as Certificate, Error, InvalidMessage,
    PeerIncompatible,
};

use super::verifier::NOT_PINNED;
use crate::text;

const UPDATE_FIRMWARE: &str = "update its firmware or TLS settings, or use http:// in the URL";
const PIN_IT: &str = "tls.sha256 accepts one certificate as it is";
/// For a handshake that got no answer that says why.
pub const MAY_NOT_BE_TLS: &str =
    "if the port speaks plain HTTP or only TLS 1.0 or 1.1, use http:// in the URL";

pub fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(problem) => format!("the certificate {}", certificate(problem)),
        Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => "the device does not speak TLS on this port; for plain HTTP, use http:// in the URL"
            .into(),
        Error::AlertReceived(Alert::ProtocolVersion)
        | Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13) => {
            format!(
                "the device offers only TLS 1.0 or 1.1, and HSP needs 1.2 or 1.3; {UPDATE_FIRMWARE}"
            )
        }
        Error::AlertReceived(Alert::HandshakeFailure | Alert::InsufficientSecurity) => format!(
            "the device refused the TLS handshake; it needs TLS 1.2 or 1.3 with ECDHE and AES-GCM or \
             ChaCha20, and must not require a client certificate; {UPDATE_FIRMWARE}"
        ),
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the device requires a TLS client certificate, which HSP does not send".into()
        }
        other => format!("TLS error: {}", text::excerpt(&other.to_string())),
    }
}

fn certificate(problem: &Certificate) -> String {
    let date = |time: &UnixTime| {
        let time = UNIX_EPOCH + std::time::Duration::from_secs(time.as_secs());
        text::timestamp(time).to_string()[.."2000-01-01".len()].to_owned()
    };
    match problem {
        _ if *problem == NOT_PINNED => {
            "does not match tls.sha256; `hsp probe` shows its fingerprint".into()
        }
        Certificate::UnknownIssuer => {
            "is not signed by a trusted authority; set tls.ca_file, or tls.sha256 if it is self-signed".into()
        }
        Certificate::ExpiredContext { not_after, .. } => {
            format!("expired on {}; renew it or check this host's clock; {PIN_IT}", date(not_after))
        }
        Certificate::NotValidYetContext { not_before, .. } => {
            format!("is not valid before {}; check this host's clock; {PIN_IT}", date(not_before))
        }
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => format!(
            "is for another name; use one of its subject alternative names in the URL; {PIN_IT}"
        ),
        Certificate::BadSignature => {
            "has a wrong signature or key, or an RSA key under 2048 bits; see tls.ca_file and tls.verify".into()
        }
        other => format!(
            "cannot be verified ({}); see tls.sha256 and tls.verify",
            text::shorten(&other.to_string(), 60)
        ),
    }
}
