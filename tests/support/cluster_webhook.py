"""A real admission webhook that adds a sidecar to every pod of a namespace, as a service mesh does."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cluster import eventually, run


def _handler(sidecar):
    patch = json.dumps([{"op": "add", "path": "/spec/containers/0", "value": sidecar}]).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
            review["response"] = response | {"patch": base64.b64encode(patch).decode()}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def injected_sidecars(cluster, folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    names = ["-subj", "/CN=sidecars", "-addext", f"subjectAltName=IP:{cluster.host}"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    security |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    command = ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
    sidecar = {"name": "sidecar", "image": cluster.image("operator"), "command": command, "securityContext": security}
    with ThreadingHTTPServer((cluster.host, 0), _handler(sidecar)) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = {
            "name": "sidecars.tests.fedwright.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "clientConfig": {
                "url": f"https://{cluster.host}:{server.server_port}",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
        }
        kind, metadata = "MutatingWebhookConfiguration", {"name": cluster.namespace}
        version = "admissionregistration.k8s.io/v1"
        cluster.apply({"apiVersion": version, "kind": kind, "metadata": metadata, "webhooks": [webhook]})
        try:
            probe = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}}
            probe["spec"] = {"containers": [sidecar | {"name": "probe"}]}
            flags = ["--dry-run=server", "-o=jsonpath={.spec.containers[*].name}"]
            eventually(lambda: "sidecar" in cluster.apply(probe, flags=flags))
            yield
        finally:
            cluster.kubectl("delete", kind, cluster.namespace)
            server.shutdown()
