"""Three empty clusters: a hub, and two hospitals behind firewalls. The guides' own commands do the rest."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import cluster_local
from tests.support.cluster_consortium import Administrator, connect_proxy, put_behind_firewall
from tests.support.cluster_local import HOST, PROXY_IMAGE, build_proxy, script
from tests.support.images import save_dicom, scan
from tests.support.s3 import s3_server

PORT = 30443
PATIENT = "7391046285"


@pytest.fixture(scope="module")
def scans(real_data, tmp_path_factory):
    """Each hospital's folders, with one patient's id wherever it could be. `mistaken` holds it as a label."""
    root = tmp_path_factory.mktemp("scans")
    east = shutil.copytree(real_data / "oct/kermany", root / "east/oct", copy_function=shutil.copyfile)
    west = shutil.copytree(real_data / "oct/noor", root / "west/oct", copy_function=shutil.copyfile)
    for folder in (east, east / "NORMAL", west):
        folder.chmod(0o755)
    (east / f"NORMAL/NORMAL-{PATIENT}-1.jpeg").write_bytes(b"\xff\xd8\xff " + PATIENT.encode())
    save_dicom(east / f"NORMAL/NORMAL-{PATIENT}-2.dcm", scan(1), PatientID=PATIENT, PatientName=PATIENT)
    (west / PATIENT).mkdir()
    save_dicom(west / PATIENT / f"{PATIENT}.dcm", scan(2), PatientID=PATIENT)
    rows = (west / "labels.csv").read_text().splitlines()
    (west / "labels.csv").write_text("\n".join([*rows, f"{PATIENT}/{PATIENT}.dcm,NORMAL,{PATIENT}"]))
    (west / "mistaken.csv").write_text("\n".join([*rows, f"{PATIENT}/{PATIENT}.dcm,{PATIENT},{PATIENT}"]))
    return SimpleNamespace(east=east, west=west, patient=PATIENT)


@pytest.fixture(scope="module")
def world(scans, tmp_path_factory):
    if not shutil.which("tinyproxy"):
        pytest.skip("consortium: tinyproxy is not on PATH")
    folder = tmp_path_factory.mktemp("consortium")
    with cluster_local.this_machine(), ExitStack() as stack:
        cluster_local.build_images()

        def start(node):
            cluster = stack.enter_context(cluster_local.local_cluster(dict([node])))
            cluster.load_images()
            return cluster.within("fedwright")

        with ThreadPoolExecutor() as pool:
            at_hub, at_east, at_west = pool.map(start, {"hub": 12, "east": 13, "west": 14}.items())
        script("load", at_hub.context, build_proxy())
        s3 = stack.enter_context(s3_server(tmp_path_factory.mktemp("s3"), host=HOST))
        s3.bucket("models")
        proxy, proxy_log = stack.enter_context(connect_proxy(folder, HOST, PORT))
        [node] = at_hub.list("nodes")
        host = next(each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP")
        put_behind_firewall(at_east)
        put_behind_firewall(at_west, unreachable=host)
        bucket = {"S3_ENDPOINT": s3.endpoint, "S3_KEY": s3.access_key, "S3_SECRET": s3.secret_key}
        yield SimpleNamespace(
            hub=Administrator(at_hub, "hub.md", folder / "hub", HUB_HOST=host, PROXY_IMAGE=PROXY_IMAGE, **bucket),
            east=Administrator(at_east, "hospital.md", folder / "east", MEMBER="east-hospital", PROXY=""),
            west=Administrator(at_west, "hospital.md", folder / "west", MEMBER="west-hospital", PROXY=proxy),
            address=f"{host}:{PORT}",
            research=at_hub.within("research"),
            s3=s3,
            proxy_log=proxy_log,
        )
