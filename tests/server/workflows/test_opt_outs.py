"""No run carries on from a model that trained on a patient who has since opted out, with the real server and sites."""

import shutil

import pytest

from fedwright.api.messages.protocol import OPT_OUTS
from fedwright.common.errors import InputError
from fedwright.transport import records
from tests.support.federation import build_in_this_process
from tests.support.retraining import TRAINING, Series

BRIEF = TRAINING | {"rounds": 1, "localEpochs": 1}
TRAINED, TESTED = 1, 9


class Listed(Series):
    def opt_out(self, *patients):
        lines = ["patient", *(f"patient-north-{each}" for each in patients)]
        (self.folder / "data/north/opt-out.txt").write_text("\n".join(lines))

    def erase(self, patient):
        table = self.folder / "data/north/labels.csv"
        table.write_text("".join(row for row in table.read_text().splitlines(True) if f"-north-{patient}," not in row))
        for file in table.parent.glob(f"{patient}-*.png"):
            file.unlink()

    def next(self, gate=None, **fields):
        sites = [self.site("north", optOut="opt-out.txt"), self.site("south")]
        return super().next({"margin": 1} | (gate or {}), **{"sites": sites, "training": BRIEF} | fields)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Version 1 trained on the patient. Version 2, which started from it, did not."""
    series = Listed(tmp_path_factory.mktemp("earlier"))
    series.write()
    series.opt_out()
    with pytest.MonkeyPatch.context() as patch:
        build_in_this_process(patch)
        series.next(training=TRAINING).run()
        series.erase(TRAINED)
        version = series.next().run().promotion.version
    assert (version.parent, version.current) == (1, 2)  # files that merely go are no opt-out
    return series


@pytest.fixture
def series(earlier, tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    return Listed(shutil.copytree(earlier.folder, tmp_path / "series"), [None, None])


def test_a_registry_starts_afresh_once_and_carries_on_from_there(series):
    sent = []

    def tap(site, message, answer):
        reply = answer(message)
        if message.metadata.message_type == OPT_OUTS:
            sent.append((site, b"".join(records.parts(reply.content))))
        return reply

    series.opt_out(TRAINED)
    result = series.next(training=TRAINING, startFrom=str(series.folder / "run1")).run(tap)
    version, said = result.promotion.version, "trained on a patient who has since opted out at site north"
    assert (version.parent, version.judged_against, version.current, result.lineage.started_from) == (None, 2, 3, None)
    assert result.lineage.trained_on["north"] == [result.data["north"].fingerprint]
    assert said in result.promotion.verdict.message and any(said in each for each in result.warnings)
    assert {site for site, _ in sent} == {"north"} and not any(b"patient-" in body for _, body in sent)
    assert series.next().run().promotion.version.parent == 3


def test_a_fresh_start_that_falls_short_is_carried_on_from_until_it_catches_up(series):
    series.write()
    series.opt_out(3)
    first = series.next(training=TRAINING).run().promotion.version
    series.registry.promote(2, by="someone")
    short = first.model_copy(update={"uid": "short", "outcome": "HeldBack", "conclusive": False})
    series.registry.add(short, series.registry.model(first.sha256))
    second = series.next().run().promotion.version
    assert (first.parent, first.works, second.parent, second.judged_against, second.current) == (None, True, 4, 2, 5)


def test_a_patient_who_was_only_tested_or_the_specs_choice_leaves_the_warm_start(series):
    series.opt_out(TESTED)
    assert series.next().run().promotion.version.parent == 2
    series.opt_out(TRAINED)
    assert series.next(startDespiteOptOut=True).run().promotion.version.lineage.started_from


@pytest.mark.parametrize(
    ("source", "lose", "says"),
    [
        ("run2", None, "has since opted out at site north"),
        ("run2/model.safetensors", "run2/result.json", "site north has no record"),
        ("registry", "volumes/north/trained/*", "site north has no record"),
    ],
    ids=["an ancestor", "a bare file", "a lost record"],
)
def test_an_experiment_without_a_registry_is_refused(series, source, lose, says):
    series.opt_out(TRAINED)
    for file in series.folder.glob(lose) if lose else ():
        file.unlink()
    with pytest.raises(InputError, match=f"{says}.*startDespiteOptOut"):
        series.next(promotion=None, startFrom=str(series.folder / source)).run()


def test_a_site_that_is_away_vouches_for_nothing(series):
    result = series.next(minSites=1, deadlines={"graceSeconds": 0}).run(sites=["south"])
    assert result.lineage.started_from is None and "site north is away" in result.promotion.verdict.message
