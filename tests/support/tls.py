"""Serves a test server over TLS, with a self-signed certificate."""

import hashlib
import ssl
import subprocess

REQUEST_COMMAND = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)


def enable_tls(server, directory):
    """Writes a new `directory`/certificate.pem for `server` to use, and returns its SHA-256 fingerprint."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    subprocess.run(
        [*REQUEST_COMMAND.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    listener = server._server
    listener.get_request = lambda: _accept_connection(listener, context)
    server.url = f"https://127.0.0.1:{server.port}"
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.read_text())).hexdigest()


def _accept_connection(listener, context):
    """A failed handshake raises OSError, which socketserver ignores."""
    connection, address = listener.socket.accept()
    return context.wrap_socket(connection, server_side=True), address
