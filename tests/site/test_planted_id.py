"""A patient's id, put wherever a hospital's data may hold one, reaches nothing but the site's state volume."""

import logging

import pytest

from fedwright.common.errors import FedwrightError
from fedwright.transport import wire
from tests.support.federation import Lab, build_in_this_process
from tests.support.images import save, save_dicom, scan
from tests.support.specs import tiny_spec

PLANTED = "MRN4711"


@pytest.fixture
def scans(tmp_path):
    root, rows = tmp_path / "scans", ["image,label,patient,name"]
    for number in range(24):
        patient, label = f"{PLANTED}x{number}", ("normal", "amd")[number % 2]
        name = f"{label}/{patient}/{patient}.dcm"
        save_dicom(root / name, scan(number), PatientID=patient, PatientName=f"{PLANTED}^Jane")
        rows.append(f"{name},{label},{patient},{PLANTED}")
    (root / f"amd/{PLANTED}.dcm").write_bytes(bytes(128) + b"DICM" + PLANTED.encode() * 20)
    save(root / f"amd/{PLANTED}-copy.png", scan(1))
    rows += [f"amd/{PLANTED}.dcm,amd,{PLANTED}y,", f"amd/{PLANTED}-copy.png,amd,{PLANTED}z,"]
    table = "\n".join(rows)
    (root / "labels.csv").write_text(table)
    (root / "swapped.csv").write_text(table.replace("label,patient", "patient,label"))
    (root / "shifted.csv").write_text(table.replace("patient,name", "split,name"))
    (root / "out.txt").write_text(f"{PLANTED}x4\n{PLANTED}-never-seen")
    (root / "rounded.txt").write_text(f"{PLANTED}x4\n4.711E+11")
    return root


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"table": "labels.csv", "optOut": "out.txt"}, None),
        ({"table": "swapped.csv"}, "UnknownLabel"),
        ({"table": "shifted.csv"}, "SplitInvalid"),
        ({}, "PatientsUnknown"),
        ({"table": "labels.csv", "optOut": "rounded.txt"}, "OptOutInvalid"),
    ],
)
def test_the_id_is_nowhere_outside_the_site(scans, tmp_path, monkeypatch, caplog, capfd, data, reason):
    spec = tiny_spec(sites=[{"name": "north", "data": {"path": str(scans), **data}}], training={"rounds": 1})
    lab, heard, read = Lab(spec, tmp_path / "out"), [], wire.Receiver._next
    monkeypatch.setattr(wire.Receiver, "_next", lambda *arguments: heard.append(read(*arguments)) or heard[-1])
    build_in_this_process(monkeypatch)
    caplog.set_level(logging.DEBUG, "fedwright")
    failure = None
    try:
        assert lab.run().data["north"].patients == 23
    except FedwrightError as error:
        failure = error
    assert (failure and failure.reason) == reason

    files = {file: file.read_bytes() for file in lab.folder.rglob("*") if file.is_file()}
    at_site = {file for file in files if file.is_relative_to(lab.folder / "sites")}
    said = f"{failure} {lab.tracker.progress} {caplog.text} {capfd.readouterr()}".encode()
    outside = [*heard, said, *(content for file, content in files.items() if file not in at_site)]
    assert heard
    secret = b"4.711e+11" if reason == "OptOutInvalid" else PLANTED.lower().encode()
    assert not any(each in content.lower() for content in outside for each in (secret, PLANTED.lower().encode()))
    assert any(secret in files[file].lower() for file in at_site)
