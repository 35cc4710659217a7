"""A gateway in front of the test S3 server, which adds TLS and the habits and faults of other stores."""

import datetime
import http.client
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    cut_answer: bool = False


@contextmanager
def gateway(server, meddle=lambda request: None, tls=None):
    """Yield the port. `meddle` may change a request, or refuse it by returning a status and an S3 error code."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, self.headers, body)
            if refusal := meddle(request):
                status, content = refusal[0], f"<Error><Code>{refusal[1]}</Code></Error>".encode()
                tag = None
            else:
                upstream = http.client.HTTPConnection(server.host, server.port)
                upstream.request(request.method, request.path, request.body, dict(request.headers))
                answer = upstream.getresponse()
                status, content = answer.status, answer.read()
                tag = answer.getheader("ETag")
                upstream.close()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if tag:
                self.send_header("ETag", tag)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if request.cut_answer else content)

        do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()


def private_tls(folder, host="localhost", days=1):
    """A new certificate authority as PEM text, and a server's context with a certificate from it."""
    now = datetime.datetime.now(datetime.UTC)
    root_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def certificate(name, own_key, days, *extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=root"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=own_key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(30),
            not_valid_after=now + datetime.timedelta(days),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(own_key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=extension in extensions)
        return builder.sign(root_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signing = x509.KeyUsage(*[False] * 5, True, True, False, False)
    root = certificate("root", root_key, 1, x509.BasicConstraints(ca=True, path_length=None), signing)
    leaf = certificate(host, key, days, x509.SubjectAlternativeName([x509.DNSName(host)]))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "server.pem").write_bytes(private + leaf)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return root.decode(), context
