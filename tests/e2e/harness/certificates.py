"""Certificate authorities for tests of TLS."""

import datetime
import ipaddress
import itertools
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

DAY = 86400
_numbers = itertools.count(1)


@dataclass
class Identity:
    """`both` holds the key and the certificate, as ZooKeeper's keyStore does."""

    cert: Path
    key: Path
    both: Path
    expires: int
    subject: str


def _alt_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _write(path, data, mode):
    path.write_bytes(data)
    path.chmod(mode)
    return path


class Authority:
    """A CA whose certificate is the file `ca`. With a `parent` it is an intermediate one."""

    def __init__(self, folder, parent=None):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = self._new_name("ca")
        self._chain = b""
        own = (parent or self)._sign(self._name, self._key, -DAY, 30 * DAY,
                                     x509.BasicConstraints(True, None))[0]
        self.ca = _write(folder / f"ca{next(_numbers)}.pem", own, 0o644)
        if parent:
            self._chain = own + parent._chain

    @staticmethod
    def _new_name(kind):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"{kind}{next(_numbers)}")])

    def _sign(self, name, key, begins, ends, extension):
        now = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
        start, end = (now + datetime.timedelta(seconds=seconds) for seconds in (begins, ends))
        builder = x509.CertificateBuilder(self._name, name, key.public_key(),
                                          x509.random_serial_number(), start, end)
        made = builder.add_extension(extension, False).sign(self._key, hashes.SHA256())
        return made.public_bytes(serialization.Encoding.PEM), int(end.timestamp())

    def issue(self, *names, begins=-DAY, ends=2 * DAY):
        """A server's with `names`, and otherwise a client's. The times are seconds from now."""
        key = ec.generate_private_key(ec.SECP256R1())
        extension = (x509.SubjectAlternativeName(map(_alt_name, names)) if names
                     else x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH]))
        name = self._new_name("holder")
        cert, expires = self._sign(name, key, begins, ends, extension)
        secret = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                   serialization.NoEncryption())
        stem = self._folder / f"holder{next(_numbers)}"
        return Identity(_write(stem.with_suffix(".cert"), cert + self._chain, 0o644),
                        _write(stem.with_suffix(".key"), secret, 0o600),
                        _write(stem.with_suffix(".pem"), secret + cert + self._chain, 0o600),
                        expires, name.rfc4514_string())

    def daemon_settings(self, identity=None):
        identity = identity or self.issue()
        return {"zk_tls_ca": self.ca, "zk_tls_cert": identity.cert, "zk_tls_key": identity.key}

    def server_settings(self, identity):
        """For zoo.cfg. The server demands a certificate from this CA."""
        return {"serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
                "ssl.keyStore.location": identity.both, "ssl.trustStore.location": self.ca}


def trusting_context(cert, key):
    """For a test's own look at its server, which may have a bad certificate on purpose."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.load_cert_chain(cert, key)
    return context
