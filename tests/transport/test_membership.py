"""What a hospital is told when it cannot reach the hub."""

import shutil
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from fedwright.api.messages.membership import Signed
from fedwright.common.errors import FedwrightError
from fedwright.transport import membership as desk
from fedwright.transport.certificates import MEMBERSHIP_NAME, Identity, create_authority, issue
from tests.support.cluster_consortium import connect_proxy
from tests.support.s3 import free_ports

AUTHORITY, MEMBER = create_authority(), Identity("uid", "member", "east")
EXPIRED = -timedelta(minutes=1)


@contextmanager
def hub(authority=AUTHORITY):
    [port] = free_ports("127.0.0.1", 1)
    handlers = {"Who": lambda _, caller: Signed(certificate=caller.uri)}
    listener = desk.listen(f"127.0.0.1:{port}", authority, handlers, mutual=True)
    try:
        yield port
    finally:
        listener.stop(0).wait()


def call(port, name=MEMBERSHIP_NAME, own=None, proxy=None):
    """Whom the hub takes the caller for, or the reason of the failure."""
    with closing(desk.MembershipClient(f"127.0.0.1:{port}", name, own or issue(AUTHORITY, MEMBER), proxy)) as client:
        try:
            return client.call("Who", Signed(certificate=""), Signed).certificate
        except FedwrightError as error:
            return error.reason


def test_each_cause_has_its_own_reason(monkeypatch):
    with hub() as port:
        assert call(port) == MEMBER.uri
        assert call(port, name="other.fedwright.internal") == "WrongHostName"
        assert call(port, own=issue(AUTHORITY, MEMBER, EXPIRED)) == "OwnCertificateExpired"
    assert call(port) == "HubUnreachable"
    with hub(create_authority()) as port:
        assert call(port) == "WrongAuthority"
    monkeypatch.setattr(desk, "issue", lambda *arguments: issue(*arguments, EXPIRED))
    with hub() as port:
        assert call(port) == "CertificateExpired"


def test_the_hub_renews_its_own_certificate(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(desk, "issue", lambda *arguments: issue(*arguments, EXPIRED))
        with hub() as port:
            assert call(port) == "CertificateExpired"
            patch.undo()
            assert call(port) == MEMBER.uri


def test_a_connect_proxy_is_used_with_its_password(tmp_path):
    if not shutil.which("tinyproxy"):
        pytest.skip("proxy: tinyproxy is not on PATH")
    with hub() as port, connect_proxy(tmp_path, "127.0.0.1", port) as (proxy, log):
        assert call(port, proxy=proxy) == MEMBER.uri
        assert call(port, proxy=proxy.replace("seven", "eight")) == "ProxyRefused"
        assert f"CONNECT 127.0.0.1:{port}" in log.read_text()
