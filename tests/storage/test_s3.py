import os
import socket
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from fedwright.common.errors import FedwrightError, InputError
from fedwright.results.publish import publish, read_result
from fedwright.storage import open_storage, s3
from tests.support.results import make_result
from tests.support.s3_gateway import gateway, private_tls

pytestmark = pytest.mark.slow


def refusal(url, secret):
    with pytest.raises(FedwrightError) as caught:
        open_storage(url, secret).probe()
    return caught.value


@pytest.fixture
def through(server, tmp_path):
    """The Secret for a gateway's port."""

    def secret(port, scheme="http", authority=None):
        changes = {"AWS_ENDPOINT_URL": f"{scheme}://localhost:{port}", "ca.crt": authority}
        return server.credentials(tmp_path / "through", **changes)

    return secret


@pytest.fixture
def no_aws_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "StorageCredentialsRefused", "correct AWS_ACCESS_KEY_ID"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "StorageCredentialsRefused", "correct AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "StorageCredentialsMissing", "has no AWS_SECRET_ACCESS_KEY"),
        ({"AWS_ACCESS_KEY_ID": "\n"}, "StorageCredentialsMissing", "has no AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret\nmore"}, "StorageInvalid", "not one line"),
        ({"AWS_ENDPOINT_URL": "localhost"}, "StorageInvalid", "write it like https://"),
        ({"AWS_ENDPOINT_URL": "http://localhost:port"}, "StorageInvalid", "write it like https://"),
        ({"AWS_REGION": "no region"}, "StorageInvalid", "correct the storage settings"),
    ],
)
def test_a_wrong_secret_is_explained_and_never_shown(server, tmp_path, url, change, reason, words):
    error = refusal(url, server.credentials(tmp_path, **change))
    assert (type(error), error.reason) == (InputError, reason)
    assert words in str(error)
    assert "wrong-secret" not in str(error)
    assert server.secret_key not in str(error)


def test_a_misspelt_bucket_is_named_and_not_created(server, secret):
    error = refusal("s3://modles/amd", secret)
    assert error.reason == "BucketMissing"
    assert "s3://modles" in str(error)
    assert [bucket["Name"] for bucket in server.client().list_buckets()["Buckets"]] == ["models"]


def test_keys_that_may_only_read_fail_the_probe(server, tmp_path, url):
    secret = server.credentials(tmp_path, AWS_ACCESS_KEY_ID=server.reader[0], AWS_SECRET_ACCESS_KEY=server.reader[1])
    assert refusal(url, secret).reason == "StorageDenied"


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_an_endpoint_that_does_not_answer_is_named(through, url, listening):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        error = refusal(url, through(held.getsockname()[1]))
        assert f"localhost:{held.getsockname()[1]} does not answer" in str(error)
    assert error.reason == "StorageUnreachable"


@pytest.mark.parametrize("dress", ["{}\n", "{}\r\n", "\ufeff{}", " {} "])
def test_values_as_editors_save_them_work(secret, url, dress):
    for path in secret.iterdir():
        path.write_text(dress.format(path.read_text()), "utf-8")
    storage = open_storage(url, secret)
    storage.put("a", b"a")
    assert storage.get("a") == b"a"


@pytest.mark.usefixtures("no_aws_settings")
def test_a_secret_is_the_only_source_and_without_one_the_environment_is(server, tmp_path, url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    assert refusal(url, None).reason == "StorageCredentialsMissing"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.secret_key)
    open_storage(url).put("a", b"a")
    assert refusal(url, tmp_path / "empty").reason == "StorageCredentialsMissing"

    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_CA_BUNDLE", "AWS_DEFAULTS_MODE"):
        monkeypatch.setenv(name, "stray")
    assert open_storage(url, server.credentials(tmp_path / "whole")).get("a") == b"a"
    plain = open_storage(url, server.credentials(tmp_path / "plain", AWS_ENDPOINT_URL=None))
    assert plain._client().meta.endpoint_url.endswith(".amazonaws.com")  # only built: no request is made


def test_rotated_keys_are_picked_up(server, tmp_path, url):
    secret = server.credentials(tmp_path, AWS_SECRET_ACCESS_KEY="old")
    storage = open_storage(url, secret)
    with pytest.raises(InputError):
        storage.get("a")
    server.credentials(secret)
    assert storage.get("a") is None


def test_a_private_ca_path_style_and_a_store_that_rejects_new_checksums(server, through, tmp_path, url):
    seen = []

    def old_store(request):
        seen.append(request)
        sent = str(request.headers).lower()
        return (501, "NotImplemented") if any(word in sent for word in ("checksum", "chunked", "trailer")) else None

    authority, tls = private_tls(tmp_path)
    with gateway(server, old_store, tls) as port:
        storage = open_storage(url, through(port, "https", authority))
        storage.probe()
        result = publish(storage, make_result(), os.urandom(2**20))
        assert read_result(storage) == result
    assert {request.headers["Host"] for request in seen} == {f"localhost:{port}"}
    assert all(request.path.startswith("/models") for request in seen)
    assert [request.path for request in seen if request.method == "PUT"][-1].endswith("/result.json")


@pytest.mark.parametrize(
    ("certificate", "trusted", "words"),
    [
        ({}, None, "put its certificate authority in the storage Secret as ca.crt"),
        ({}, "another", "is not trusted"),
        ({}, "junk", "holds no certificate"),
        ({"host": "elsewhere.test"}, "own", "made out to another host"),
        ({"days": -1}, "own", "has expired"),
    ],
)
def test_each_fault_of_a_certificate_has_its_own_message(server, through, tmp_path, url, certificate, trusted, words):
    another, _ = private_tls(tmp_path)
    own, tls = private_tls(tmp_path, **certificate)
    with gateway(server, tls=tls) as port:
        error = refusal(url, through(port, "https", {"own": own, "another": another, "junk": "junk"}.get(trusted)))
    assert error.reason == "StorageUntrusted"
    assert words in str(error)


def test_https_to_a_plain_port_is_explained(server, through, url):
    assert "does not speak TLS" in str(refusal(url, through(server.port, "https")))


@pytest.mark.parametrize(
    ("answer", "reason"), [((507, "XMinioStorageFull"), "StorageFull"), ((404, ""), "StorageFailed")]
)
def test_a_full_store_and_a_server_that_is_no_store_are_told_apart(server, through, url, answer, reason):
    with gateway(server, lambda _: answer) as port:
        assert refusal(url, through(port)).reason == reason


def test_a_file_damaged_on_the_way_is_sent_or_fetched_again(server, through, tmp_path, url):
    faults = ["PUT", "GET"]

    def damage(request):
        if request.path.endswith("/model") and faults[:1] == [request.method]:
            request.cut_answer = faults.pop(0) == "GET"
            request.body = request.body.upper()

    authority, tls = private_tls(tmp_path)  # over TLS, only Content-MD5 covers the body
    with gateway(server, damage, tls) as port:
        storage = open_storage(url, through(port, "https", authority))
        storage.probe()
        storage.put("model", b"weights" * 1000)
        assert storage.get("model") == b"weights" * 1000
    assert faults == []


def test_a_long_outage_is_ridden_out_but_not_for_ever(server, through, url, monkeypatch):
    class Clock:
        now = back = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(s3, "time", clock := Clock())
    with gateway(server, lambda _: (503, "ServiceUnavailable") if clock.now < clock.back else None) as port:
        storage = open_storage(url, through(port))
        storage.probe()
        clock.back = 9 * 60
        storage.put("a", b"a")
        assert storage.get("a") == b"a"
        clock.back = 10**9
        with pytest.raises(FedwrightError, match="out of service"):
            storage.get("a")
    assert 18 * 60 < clock.now < 20 * 60


def test_a_crash_and_restart_of_the_store_loses_nothing(server, secret, url, caplog):
    storage = open_storage(url, secret)
    storage.probe()
    storage.put("before", b"before")
    server.stop()
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(storage.put_verified, "during", b"during"), pool.submit(storage.get, "before")]
        finished = wait(waiting, timeout=3).done
        server.start()
        assert not finished
        assert waiting[1].result() == b"before"
        waiting[0].result()
    assert storage.get("during") == b"during"
    assert "Trying again" in caplog.text


def refusing(header, status, code, when=lambda value: True):
    return lambda request: (status, code) if header in request.headers and when(request.headers[header]) else None


QUOTES_REFUSED = refusing("If-Match", 412, "PreconditionFailed", lambda tag: '"' in tag)


@pytest.mark.parametrize(
    "habit",
    [QUOTES_REFUSED, refusing("If-Match", 412, "PreconditionFailed"), refusing("If-None-Match", 501, "NotImplemented")],
)
def test_a_swap_works_whatever_a_store_makes_of_its_condition(server, through, url, habit):
    with gateway(server, habit) as port:
        storage = open_storage(url, through(port))
        storage.probe(swaps=True)
        assert storage.swap("pointer", None, b"1") and storage.swap("pointer", b"1", b"2")
        assert not storage.swap("pointer", b"1", b"3")
        assert (storage.list(), storage.get("pointer")) == (["pointer"], b"2")


def test_without_quotes_a_swap_still_loses_to_a_writer_in_between(server, through, url, tmp_path):
    other = open_storage(url, server.credentials(tmp_path / "other"))
    other.put("pointer", b"1")

    def overtaken(request):
        if '"' not in request.headers.get("If-Match", '"'):
            other.put("pointer", b"theirs")
        return QUOTES_REFUSED(request)

    with gateway(server, overtaken) as port:
        assert not open_storage(url, through(port)).swap("pointer", b"1", b"mine")
    assert other.get("pointer") == b"theirs"


@pytest.mark.parametrize(("status", "code"), [(409, "Conflict"), (400, "InvalidRequest")])
def test_a_store_that_cannot_swap_fails_a_registrys_probe_only(server, through, url, status, code):
    with gateway(server, refusing("If-Match", status, code)) as port:
        with pytest.raises(FedwrightError) as caught:
            open_storage(url, through(port)).probe(swaps=True)
        assert caught.value.reason == "StorageFailed"
        storage = open_storage(url, through(port))
        storage.probe()
        assert storage.list() == []
