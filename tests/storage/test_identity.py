"""Workload identity: a pod's token is exchanged for keys, here at a stand-in for the token service."""

import os
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from fedwright.common.errors import InputError
from fedwright.storage import Reason, open_storage

_KEYS = """<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey><SessionToken></SessionToken>
<Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
_REFUSAL = "<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>"


@pytest.fixture
def token(server, tmp_path, monkeypatch):
    """The file that a cloud's webhook mounts, with the variables that it and the chart set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            is_known = form["WebIdentityToken"] == ["of-the-account"]
            self.send_response(200 if is_known else 403)
            self.end_headers()
            self.wfile.write((_KEYS.format(server.access_key, server.secret_key) if is_known else _REFUSAL).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ROLE_ARN": "arn:aws:iam::000000000000:role/models",
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
            "AWS_ENDPOINT_URL": server.endpoint,
            "AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{service.server_port}",
        }.items():
            monkeypatch.setenv(name, value)
        yield tmp_path / "token"
        service.shutdown()


def test_the_accounts_token_opens_the_bucket(token, url):
    token.write_text("of-the-account")
    storage = open_storage(url)
    storage.probe()
    storage.put("model", b"weights")
    assert storage.get("model") == b"weights"


def test_a_refused_token_names_the_account(token, url):
    token.write_text("of-another")
    with pytest.raises(InputError, match=r"server\.serviceAccountName") as refused:
        open_storage(url).probe()
    assert refused.value.reason == Reason.CREDENTIALS_REFUSED
