"""A real S3 server, SeaweedFS, with authentication."""

import json
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

_PARTS = ("master", "volume", "filer", "s3")
_PORTS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]


def free_ports(host, count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((host, 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    """`reader` is a second pair of keys, which may only read and list."""

    def __init__(self, weed, folder, host, sockets):
        self.access_key, self.secret_key = "tester", secrets.token_hex(16)
        self.reader = ("reader", secrets.token_hex(16))
        self._folder, self._process = folder, None
        ports = dict(zip(_PORTS, free_ports(host, len(_PORTS)), strict=True))
        self.host, self.port = host, ports["s3.port"]
        self.endpoint = f"http://{host}:{self.port}"
        (folder / "data").mkdir(parents=True, exist_ok=True)
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
            for key, secret, actions in [
                (self.access_key, self.secret_key, ["Admin", "Read", "Write", "List"]),
                (*self.reader, ["Read", "List"]),
            ]
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags = {
            **ports,
            "dir": folder / "data",
            "ip": host,
            "ip.bind": host,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "100ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 500,
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": sockets / "filer",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.ip.bind": host,
            "s3.port.iceberg": 0,
            "s3.localSocket": sockets / "s3",
        }
        # SeaweedFS puts these in /tmp whatever it is told, and leaves them there when it is killed.
        self._litter = [Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock") for part in _PARTS]
        self._command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]

    def client(self):
        config = Config(
            s3={"addressing_style": "path"}, retries={"total_max_attempts": 1}, connect_timeout=2, read_timeout=30
        )
        session = boto3.Session(self.access_key, self.secret_key, region_name="us-east-1")
        return session.client("s3", endpoint_url=self.endpoint, config=config)

    def bucket(self, name):
        """Create the bucket, and return its name. This waits until the server is 15 s old."""
        self.client().create_bucket(Bucket=name)
        self._wait()
        return name

    def credentials(self, folder, **changes):
        """Write the folder that a mounted Secret would be, and return it. A change to None leaves that key out."""
        values = {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ENDPOINT_URL": self.endpoint,
            **changes,
        }
        folder.mkdir(parents=True, exist_ok=True)
        for key, value in values.items():
            if value is not None:
                (folder / key).write_text(value)
        return folder

    def start(self):
        """Start on the same ports and data as before."""
        with (self._folder / "weed.log").open("ab") as log:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)
        self._wait()

    def _wait(self):
        """Until every bucket takes files. A new SeaweedFS takes one, and then stalls while it warms up."""
        client, deadline = self.client(), time.monotonic() + 90
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                for bucket in client.list_buckets()["Buckets"] * 2:
                    client.put_object(Bucket=bucket["Name"], Key=".ready", Body=b"ready")
                    client.delete_object(Bucket=bucket["Name"], Key=".ready")
            except (BotoCoreError, ClientError):
                time.sleep(0.1)
            else:
                return
        raise RuntimeError(f"SeaweedFS is not ready:\n{(self._folder / 'weed.log').read_text()[-3000:]}")

    def stop(self):
        """Stop at once, as in a crash."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            for path in self._litter:
                path.unlink(missing_ok=True)


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    weed = shutil.which("weed")
    if not weed:
        pytest.skip("S3: SeaweedFS's `weed` is not on PATH (conda-forge has it as seaweedfs)")
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path must be short, and pytest's folders are not
        server = S3Server(weed, Path(folder).absolute(), host, Path(sockets))
        try:
            server.start()
            yield server
        finally:
            server.stop()
