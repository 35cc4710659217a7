"""A finished folder, opened again after its files or its registry have changed."""

import shutil

import pytest

from fedwright.common.errors import InputError
from fedwright.promotion.finished import reopen
from tests.support.federation import build_in_this_process
from tests.support.retraining import Series, draft


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    series = Series(tmp_path_factory.mktemp("finished"))
    series.write()
    with pytest.MonkeyPatch.context() as patch:
        build_in_this_process(patch)
        return series.folder, series.next().run()


@pytest.fixture
def series(finished, tmp_path):
    """Moved, with a spec that names its registry by a relative path."""
    return Series(shutil.copytree(finished[0], tmp_path / "moved"))


@pytest.fixture
def again(finished, series):
    spec = series.next({"registry": "registry"}).spec
    return lambda: reopen(series.folder / "run1", finished[1], spec, series.folder)


def test_the_verdict_follows_the_pointer(series, again):
    assert again().message.startswith("Version 1 is now the current model")
    series.registry.add(*draft("later", judged_against=1))
    assert "Version 1 was promoted when this run ended. Today the current model is version 2" in again().message
    series.registry.add(*draft("worse", judged_against=2, outcome="HeldBack"))
    series.registry.promote(3, by="someone")
    assert again().current == 3 and "version 3, chosen by hand" in again().message
    shutil.rmtree(series.folder / "registry")
    assert again().current is None and "no longer has it" in again().message


def test_missing_files_are_put_back_or_named(finished, series, again):
    names = ("report.html", "metrics.csv", "model.safetensors")
    for name in names:
        (series.folder / "run1" / name).unlink()
    again()
    assert all((series.folder / "run1" / n).read_bytes() == (finished[0] / "run1" / n).read_bytes() for n in names)
    (series.folder / "run1/model.safetensors").unlink()
    shutil.rmtree(series.folder / "registry")
    with pytest.raises(InputError, match=r"whose model\.safetensors is gone"):
        again()
