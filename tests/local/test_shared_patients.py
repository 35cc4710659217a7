"""The same pictures at several sites of a local run."""

import json

import pytest
from PIL import Image

import fedwright
from fedwright.api.images import SPLITS
from fedwright.local.shared_patients import keep_apart
from fedwright.site.dataset import SiteDataset
from tests.support.federation import Lab
from tests.support.images import save, scan
from tests.support.patients import noise, table_site
from tests.support.specs import read_result, tiny, tiny_spec, write_experiment


def site(folder, name, first, images=32):
    """Each patient has two images, and other ids than at any other site."""
    root = table_site(folder / name, [f"{name}{n // 2}" for n in range(images)], first)
    return {"name": name, "data": {"path": str(root), "table": "labels.csv"}}


def holdings(folder, *sites):
    lab = Lab(tiny_spec(sites=list(sites)), folder)
    return [SiteDataset(lab.site_launch(each["name"])) for each in sites]


def splits_by_picture(data):
    return {name: SPLITS[split] for name, split in zip(data.names, data.splits, strict=True)}


@pytest.mark.parametrize("count", [2, 6])
def test_each_shared_patient_is_used_at_one_site(tmp_path, count):
    sites = [site(tmp_path, "abcdef"[n], 0, 96) for n in range(count)]
    assert keep_apart(holdings(tmp_path, *sites)) == {each["name"]: 48 - 48 // count for each in sites}
    used = [holding.check().names for holding in holdings(tmp_path, *sites)]
    assert sorted(name for names in used for name in names) == sorted(f"{n}.png" for n in range(96))
    keep_apart(holdings(tmp_path, *reversed(sites)))
    assert [holding.check().names for holding in holdings(tmp_path, *sites)] == used


def test_one_re_encoded_picture_takes_its_whole_patient_but_a_blank_frame_nobody(tmp_path):
    sites = [site(tmp_path, "north", 0), site(tmp_path, "south", 100)]
    assert keep_apart(holdings(tmp_path, *sites)) == {}
    for name, first in (("north", 0), ("south", 100)):
        for patient in range(2, 12, 2):
            save(tmp_path / name / f"{first + 2 * patient}.png", noise(0) * 0)
    save(tmp_path / "north/0.png", scan(1))
    Image.fromarray(scan(1)).save(tmp_path / "south/100.png", "JPEG", quality=90)
    assert keep_apart(holdings(tmp_path, *sites)) == {"south": 1}
    assert {"100.png", "101.png"}.isdisjoint(holdings(tmp_path, *sites)[1].check().names)


def test_a_patient_who_was_trained_on_at_one_site_is_never_tested_at_another(tmp_path):
    sites = [site(tmp_path, "north", 0, 80), site(tmp_path, "south", 40, 80)]
    before = [splits_by_picture(holding.check()) for holding in holdings(tmp_path, *sites)]
    nearest = {
        name: min((each[name] for each in before if name in each), key=SPLITS.index) for name in before[0] | before[1]
    }
    assert any(split == "test" and nearest[name] == "train" for each in before for name, split in each.items())
    keep_apart(holdings(tmp_path, *sites))
    north, south = (splits_by_picture(holding.check()) for holding in holdings(tmp_path, *sites))
    assert (north | south, north.keys() & south.keys()) == (nearest, set())

    assert keep_apart(alone := holdings(tmp_path, sites[1])) == {}
    assert splits_by_picture(alone[0].check()) == {name: nearest[name] for name in before[1]}


@pytest.mark.slow
def test_a_study_leaves_shared_patients_out_and_its_folder_names_nobody(tmp_path):
    sites = [site(tmp_path, "north", 0, 48), site(tmp_path, "south", 32, 48)]
    spec = tiny(sites=sites, training={"rounds": 1, "batchSize": 16}, study={"folds": 2, "baselines": []})
    finished = fedwright.run(write_experiment(tmp_path / "spec.yaml", spec), tmp_path / "out")
    result = read_result(tmp_path / "out")
    assert result["sharedPatients"] == {"north": 4, "south": 4}
    assert sum(each["images"] for each in result["data"].values()) == 80
    assert "4 at north, 4 at south" in json.dumps(result["warnings"])
    assert "south7" in (finished.states / "south/datasets/data/splits.json").read_text()
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if b"south7" in file.read_bytes() or b"PRIVATE KEY" in file.read_bytes()]
    assert {file.name for file in files if file.suffix == ".safetensors"} == {"model.safetensors"}
