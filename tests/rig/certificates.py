"""Certificates for HTTPS devices, made with OpenSSL."""

import hashlib
import ssl
from pathlib import Path

from tests.rig.process import run

ELLIPTIC_CURVE = ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-algorithm", "RSA")


class Authority:
    """A CA of its own. All the certificates that it issues have the same key."""

    def __init__(self, directory: Path, key_type: tuple[str, ...] = ELLIPTIC_CURVE) -> None:
        directory.mkdir(parents=True)
        self.directory = directory
        self.certificate = directory / "ca.pem"
        self.device_key = directory / "device.key"
        self._key = directory / "ca.key"
        openssl("genpkey", *ELLIPTIC_CURVE, "-out", self._key)
        openssl("genpkey", *key_type, "-out", self.device_key)
        openssl("req", "-x509", "-subj", "/CN=Test CA", "-key", self._key, "-out", self.certificate)

    def issue(self, address: str) -> Path:
        """The certificate of the device at this IP address, in the file ADDRESS.pem."""
        file = self.directory / f"{address}.pem"
        if not file.exists():
            extensions = [f"subjectAltName=IP:{address}", "basicConstraints=CA:FALSE"]
            openssl(
                *("req", "-x509", "-subj", "/CN=Device", "-key", self.device_key, "-out", file),
                *("-CA", self.certificate, "-CAkey", self._key),
                *(part for extension in extensions for part in ("-addext", extension)),
            )
        return file


def fingerprint(certificate: Path) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()


def openssl(*arguments: str | Path) -> None:
    result = run("openssl", *arguments)
    if result.returncode != 0:
        raise ChildProcessError(result.stdout)
