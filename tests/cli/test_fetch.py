"""The bucket is a real S3 server. The cluster is two objects behind HTTP, since tests/e2e has the real one."""

import base64
import json
import os
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

import fedwright
from fedwright.results.publish import publish
from fedwright.storage import open_storage
from tests.support.commands import command
from tests.support.results import make_result

EXPERIMENT = "/apis/fedwright.io/v1alpha1/namespaces/research/federatedexperiments/amd"
SECRET = "/api/v1/namespaces/research/secrets/s3"


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path, monkeypatch, closed_port):
    """What the API server answers, by path: an object, or a status code."""
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path.partition("?")[0], 404)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({} if isinstance(answer, int) else answer).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hosts = {"hub": f"http://127.0.0.1:{server.server_port}", "away": closed_port}
        config = {
            "current-context": "hub",
            "clusters": [{"name": name, "cluster": {"server": host}} for name, host in hosts.items()],
            "users": [{"name": "me", "user": {"token": "t"}}],
            "contexts": [{"name": n, "context": {"cluster": n, "user": "me", "namespace": "research"}} for n in hosts],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        for name in [name for name in os.environ if name.startswith(("AWS_", "KUBERNETES_"))]:
            monkeypatch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, os.devnull)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", closed_port)
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        monkeypatch.chdir(tmp_path)
        yield answers
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (404, 2, "there is no FederatedExperiment amd in the namespace research"),
        (403, 2, "you may not read the FederatedExperiment amd"),
        (401, 2, "log in to the cluster again"),
        (500, 1, "cannot read the FederatedExperiment amd"),
        ({}, 1, "has not finished (Pending)"),
        ({"status": {"phase": "Training", "round": 2, "rounds": 9}}, 1, "has not finished (Training, round 2 of 9)"),
        ({"status": {"phase": "Failed", "message": "site north is gone"}}, 1, "no results: site north is gone"),
    ],
)
def test_why_there_is_nothing_to_fetch(cluster, tmp_path, answer, status, message):
    cluster[EXPERIMENT] = answer
    assert message in command("fetch", "amd", status=status).stderr
    assert not (tmp_path / "amd").exists()


def test_the_cluster_is_chosen_as_kubectl_chooses_it(cluster, monkeypatch, tmp_path):
    assert "in the namespace other" in command("fetch", "amd", "-n", "other", status=2).stderr
    assert "cannot reach the cluster" in command("fetch", "amd", "--context", "away", status=1).stderr
    assert "get-contexts" in command("fetch", "amd", "--context", "unknown", status=2).stderr
    assert "not a Kubernetes name" in command("fetch", "../amd", status=2).stderr
    (tmp_path / "kubeconfig").write_text("{")
    assert "cannot use the kubeconfig" in command("fetch", "amd", status=2).stderr
    (tmp_path / "kubeconfig").unlink()
    assert "cannot use the kubeconfig" in command("fetch", "amd", status=2).stderr


@pytest.fixture
def s3(shared_s3):
    return shared_s3


def secret(s3, endpoint):
    key, password = s3.reader
    values = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": password, "AWS_ENDPOINT_URL": endpoint}
    return {"data": {name: base64.b64encode(value.encode()).decode() for name, value in values.items()}}


@pytest.fixture
def bucket(s3, cluster, tmp_path):
    """A published result, which the cluster's experiment names."""
    storage = open_storage(f"s3://models/{uuid.uuid4().hex}", s3.credentials(tmp_path / "writer"))
    publish(storage, make_result(), b"weights")
    cluster[EXPERIMENT] = {"status": {"phase": "Succeeded", "results": storage.url, "storageSecret": "s3"}}
    cluster[SECRET] = secret(s3, s3.endpoint)
    return storage


def is_copy(folder, bucket):
    fetched = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    return fetched == {name: bucket.get(name) for name in bucket.list()}


@pytest.mark.slow
class TestDownload:
    def test_with_the_experiment_s_secret(self, bucket, tmp_path):
        assert command("fetch", "amd").stdout.endswith("Report: amd/report.html\n")
        assert is_copy(tmp_path / "amd", bucket)
        (tmp_path / "amd" / "report.html").write_text("damaged")
        assert is_copy(fedwright.fetch("amd"), bucket)

    def test_from_a_store_that_has_another_address_here(self, bucket, cluster, s3, closed_port, tmp_path):
        cluster[SECRET] = secret(s3, closed_port)
        assert "give yours with --endpoint" in command("fetch", "amd", status=1).stderr
        assert "http://localhost:9000" in command("fetch", "amd", "--endpoint", "minio:9000", status=2).stderr
        command("fetch", "amd", "--endpoint", s3.endpoint, "--out", tmp_path / "here")
        assert is_copy(tmp_path / "here", bucket)

    def test_with_the_user_s_own_keys(self, bucket, cluster, s3, monkeypatch):
        cluster[SECRET] = 403
        error = command("fetch", "amd", "--endpoint", s3.endpoint, status=2).stderr
        assert "no credentials" in error and "because you may not read the Secret s3" in error
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.reader[0])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        assert "refuses the credentials" in command("fetch", "amd", "--endpoint", s3.endpoint, status=2).stderr
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.reader[1])
        assert is_copy(fedwright.fetch("amd", endpoint=s3.endpoint), bucket)
        assert "AWS_ENDPOINT_URL_S3" not in os.environ

    def test_by_its_url_once_the_experiment_is_gone(self, bucket, cluster, s3, monkeypatch, tmp_path):
        cluster[EXPERIMENT] = 404
        assert "--secret names no storage Secret" in command("fetch", bucket.url, status=2).stderr
        command("fetch", f"{bucket.url}/", "--secret", "s3")
        assert is_copy(tmp_path / bucket.url.rpartition("/")[2], bucket)
        (tmp_path / "kubeconfig").unlink()
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.reader[0])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.reader[1])
        assert is_copy(fedwright.fetch(f"{bucket.url}/result.json", out="own", endpoint=s3.endpoint), bucket)

    def test_a_damaged_or_missing_file_leaves_no_result(self, bucket, tmp_path):
        bucket.put("model.safetensors", b"other weights")
        assert "model.safetensors does not have the hash" in command("fetch", "amd", status=1).stderr
        bucket.delete(["model.safetensors"])
        assert "model.safetensors is missing" in command("fetch", "amd", status=1).stderr
        bucket.delete(["result.json"])
        assert "has no result.json" in command("fetch", "amd", status=2).stderr
        assert not (tmp_path / "amd" / "result.json").exists() and not (tmp_path / "amd" / "model.safetensors").exists()

    def test_nothing_is_written_outside_the_folder(self, bucket, tmp_path):
        (tmp_path / "amd").mkdir()
        (tmp_path / "elsewhere").mkdir()
        (tmp_path / "amd" / "figures").symlink_to(tmp_path / "elsewhere")
        before, stored = sorted(tmp_path.rglob("*")), json.loads(bucket.get("result.json"))
        assert "remove the link" in command("fetch", "amd", status=2).stderr
        for name in ("../escaped", str(tmp_path / "escaped"), "a/../../escaped", ".hidden", "result.json"):
            bucket.put("result.json", json.dumps(stored | {"files": {name: "0" * 64}}).encode())
            assert "no name of a result file" in command("fetch", "amd", status=2).stderr
        assert sorted(tmp_path.rglob("*")) == before
