"""Warm starts, skipping and the gate, with the real server and sites."""

import shutil

import pytest
import safetensors.numpy
from flwr.app import Error, Message

from fedwright.common.errors import InputError, SiteCode
from fedwright.common.files import write_atomically
from fedwright.local.states import inherit
from fedwright.outputs.rebuild import rebuild
from fedwright.outputs.registry import Address, pull
from fedwright.promotion.registry import Registry
from fedwright.server import app, builder
from fedwright.server.progress import Tracker
from tests.support.federation import Crash, Hooked, build_in_this_process, crash
from tests.support.messages import model_in
from tests.support.retraining import CLASSES, SITES, TRAINING, Series, draft, kept_split
from tests.support.specs import tiny_spec

BRIEF = TRAINING | {"rounds": 2, "localEpochs": 1, "optimizer": {"learningRate": 0.0001}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A series whose first model is promoted."""
    series = Series(tmp_path_factory.mktemp("first"))
    series.write()
    with pytest.MonkeyPatch.context() as patch:
        build_in_this_process(patch)
        return series, series.next().run()


@pytest.fixture
def series(first, tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    return Series(shutil.copytree(first[0].folder, tmp_path / "series"), [None])


def tensors(data):
    return {name: tensor.tobytes() for name, tensor in safetensors.numpy.load(data).items()}


def first_models(seen):
    def tap(site, message, answer):
        if message.metadata.message_type == "train" and message.metadata.group_id == "1":
            seen.append({name: tensor.tobytes() for name, tensor in model_in(message).items()})
        return answer(message)

    return tap


def is_of_current(message):
    return any('"variant":"current"' in str(dict(each)) for each in message.content.config_records.values())


def test_the_first_model_is_promoted(first):
    series, result = first
    verdict = result.promotion.verdict
    assert (verdict.outcome, verdict.version, verdict.current) == ("Promoted", 1, 1)
    assert series.runs[0].tracker.progress.promotion == verdict
    stored = (series.folder / "registry" / series.registry.index().model).read_bytes()
    assert stored == (series.runs[0].folder / "model.safetensors").read_bytes()
    assert all(test.candidate["auc"] > 0.9 for test in result.promotion.version.sites.values())


def test_more_data_is_promoted_and_wrong_labels_are_held_back(first, series, monkeypatch):
    registry, seen, asked = series.registry, [], []
    monkeypatch.setattr(builder.pretrained, "fetch", lambda model, *_: asked.append(model))
    series.write(images=180)
    second = series.next(training=BRIEF).run(first_models(seen)).promotion
    assert seen == [tensors(registry.model(first[1].files["model.safetensors"]))] * 2 and not asked
    assert (second.version.parent, second.version.judged_against, second.verdict.outcome) == (1, 1, "Promoted")
    assert registry.index().current == 2
    assert (second.earlier, second.earlier_data) == (1, first[1].data)

    series.write(images=180, swapped=("train", "validation"))
    run = series.next()
    third = run.run().promotion
    assert (third.verdict.outcome, third.verdict.version, registry.index().current) == ("HeldBack", 3, 2)
    for site, test in third.version.sites.items():
        assert test.current == second.version.sites[site].candidate  # the same model on the same patients
        said = (
            f"At site {site}, AUC is {test.candidate['auc']:.3f} against the current model's {test.current['auc']:.3f}"
        )
        assert said in third.verdict.message
    assert "it is inverted" in third.verdict.message and not third.version.works
    assert [(each.number, each.outcome) for each in third.trend] == [(1, "Promoted"), (2, "Promoted"), (3, "HeldBack")]
    assert not any(b"patient-north" in f.read_bytes() for f in (series.folder / "registry").rglob("*") if f.is_file())

    alone = series.folder / "alone"
    alone.mkdir()
    shutil.copy(run.folder / "result.json", alone)
    assert rebuild(alone, None).read_bytes() == (run.folder / "report.html").read_bytes()


def test_labels_that_are_swapped_in_the_test_too_are_held_back(series):
    series.write(swapped=("train", "validation", "test"))
    judgement = series.next().run().promotion
    assert all(test.candidate["auc"] > test.current["auc"] for test in judgement.version.sites.values())
    assert judgement.verdict.outcome == "HeldBack" and "labels were swapped" in judgement.verdict.message


def test_a_new_site_with_swapped_labels_is_named(series):
    series.write("east", swapped=("train", "validation", "test"))
    verdict = series.next(training=BRIEF, sites=[*map(series.site, (*SITES, "east"))]).run().promotion.verdict
    assert (verdict.outcome, verdict.current) == ("HeldBack", 1)
    assert "At site east, it is inverted" in verdict.message and "check this site's labels" in verdict.message


def test_a_first_model_that_has_learnt_nothing_is_held_back(tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    series = Series(tmp_path)
    series.write()
    for table in tmp_path.glob("data/*/labels.csv"):  # labels that say nothing of the scans
        head, *rows = (row.split(",") for row in table.read_text().splitlines())
        rows = [[image, CLASSES[(int(image.split("-")[0]) - 1) // 2 % 2], *rest] for image, _, *rest in rows]
        table.write_text("\n".join(map(",".join, [head, *rows])))
    verdict = series.next(training=BRIEF).run().promotion.verdict
    assert (verdict.outcome, verdict.current, series.registry.index().current) == ("HeldBack", None, None)


def test_a_run_with_nothing_new_is_skipped_also_by_a_restarted_server(series, monkeypatch):
    monkeypatch.setattr(app, "deliver", crash)
    run, kinds = series.next(deadlines={"graceSeconds": 5}), set()
    assert run.run(lambda site, message, answer: kinds.add(message.metadata.message_type) or answer(message)) is None
    assert kinds == {"query.describe"} and len(series.registry.index().versions) == 1
    told, run.tracker = run.tracker.progress, Tracker()
    assert (told.phase, told.promotion.outcome, told.promotion.current) == ("Succeeded", "Skipped", 1)
    with run.hub() as grid:
        run.serve(grid)
    assert run.tracker.progress.promotion == told.promotion


def test_a_model_that_was_held_back_after_a_site_missed_rounds_is_trained_again(series):
    def tap(site, message, answer):
        failing = (site, message.metadata.message_type, message.metadata.group_id) == ("south", "train", "2")
        return Message(Error(0, SiteCode.OUT_OF_MEMORY.value), reply_to=message) if failing else answer(message)

    series.write(swapped=("train", "validation"))
    taps = [[tap], [], []]
    results = [series.next(training=TRAINING | {"rounds": 3}, minSites=1).run(*each) for each in taps]
    assert all(test.current for test in results[0].promotion.version.sites.values())
    assert [each and each.promotion.verdict.outcome for each in results] == ["HeldBack", "HeldBack", None]


def test_a_lost_record_of_a_version_that_is_not_current_stops_no_run(series):
    series.registry.add(*draft("lost", judged_against=1, outcome="HeldBack"))
    (series.folder / "registry" / series.registry.index().versions[-1].record).unlink()
    judgement = series.next(training=BRIEF).run().promotion
    assert (judgement.verdict.current, [each.number for each in judgement.trend]) == (3, [1, 3])


def test_a_rollback_during_the_run_changes_neither_its_start_nor_the_pointer(series):
    registry, seen = series.registry, []
    assert series.next(training=BRIEF).run().promotion.verdict.current == 2
    series.write(images=150)
    run = series.next(training=BRIEF)
    run.crash_after(1)
    registry.promote(1, by="someone")
    result = run.run(first_models(seen))
    version = result.promotion.version
    assert (version.parent, version.judged_against, version.outcome, seen) == (2, 2, "HeldBack", [])
    assert result.lineage.start_sha256 == registry.version(2).sha256
    assert "version 1 became current meanwhile" in result.promotion.verdict.message and registry.index().current == 1
    again = series.next(training=BRIEF).run().promotion.version  # not skipped, since nothing was decided
    assert (again.parent, again.judged_against) == (1, 1)


@pytest.mark.parametrize("place", [(Registry, "add"), (app, "publish")], ids=["before the pointer", "after it"])
def test_a_crash_at_the_gate_stores_one_version(series, monkeypatch, place):
    run = series.next(training=BRIEF)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(*place, lambda *_: crash())
        run.run()
    verdict, index = run.run().promotion.verdict, series.registry.index()
    assert (verdict.outcome, verdict.version) == ("Promoted", 2)
    assert (len(index.versions), [move.version for move in index.history]) == (2, [1, 2])


def test_a_site_that_cannot_test_the_current_model_holds_the_new_one_back(series):
    def tap(site, message, answer):
        failing = site == "south" and is_of_current(message)
        return Message(Error(0, SiteCode.OUT_OF_MEMORY.value), reply_to=message) if failing else answer(message)

    for quorum in (1, 2):
        result = series.next(training=BRIEF, minSites=quorum).run(tap)
        assert "Site south did not test the current model" in result.promotion.verdict.message
        assert any("ran out of memory" in warning for warning in result.warnings)
        assert series.registry.index().current == 1


def test_a_current_model_that_cannot_be_compared_is_replaced_only_by_hand(series):
    result = series.next(training=BRIEF, strategy={"name": "fedsr"}).run()
    verdict = result.promotion.verdict
    assert (verdict.outcome, result.promotion.version.parent, result.lineage.started_from) == ("HeldBack", None, None)
    assert "cannot be compared with version 1" in verdict.message
    assert verdict.message.endswith(f"fedwright promote {series.registry.url} 2")


def test_a_personalised_strategy_is_judged_by_its_global_model(series):
    result = series.next(training=BRIEF, strategy={"name": "ditto"}).run()
    for site, test in result.promotion.version.sites.items():
        assert test.candidate_loss == result.runs[0].global_test.sites[site].loss and test.current


def test_patients_that_any_ancestor_trained_on_are_left_out_of_both_tests(first, series):
    series.write(split=lambda patient: "validation" if patient <= 2 else kept_split(patient))
    assert series.next(training=BRIEF).run().promotion.verdict.current == 2
    series.write("north", split=lambda patient: "test" if patient <= 2 else kept_split(patient))
    result = series.next(training=BRIEF).run()
    tests, before = result.promotion.version.sites, first[1].promotion.version.sites
    assert {site: test.leakage for site, test in tests.items()} == {"north": "leftOut", "south": "none"}
    assert tests["north"].patients == before["north"].patients
    assert tests["north"].current == series.registry.version(2).sites["north"].candidate
    assert result.data["north"].size("test") > first[1].data["north"].size("test")


def test_a_lost_state_volume_holds_back_unless_the_data_are_the_same(series):
    shutil.rmtree(series.folder / "volumes")
    series.write("south", images=150)
    judgement = series.next(training=BRIEF).run().promotion
    assert [test.leakage for test in judgement.version.sites.values()] == ["none", "unknown"]
    assert judgement.verdict.outcome == "HeldBack" and "Site south has lost its record" in judgement.verdict.message


def test_a_new_site_joins_and_one_that_withholds_counts_is_judged_by_its_loss(series):
    series.write("east")
    sites = [*map(series.site, SITES), series.site("east", minCount=50)]
    judgement = series.next(training=BRIEF, sites=sites).run().promotion
    east = judgement.version.sites["east"]
    assert east.withheld and east.leakage == "none" and east.candidate["auc"] is None and east.current_loss > 0
    assert "site east withholds counts, so its test loss was compared" in judgement.version.notes


@pytest.mark.parametrize("source", ["run1/model.safetensors", "run1", "registry", "registry/{}"])
def test_any_experiment_starts_from_a_stored_model(first, series, source):
    seen, source = [], source.format(series.registry.index().model)
    result = series.next(training=BRIEF, promotion=None, startFrom=str(series.folder / source)).run(first_models(seen))
    assert seen == [tensors((series.folder / "run1/model.safetensors").read_bytes())] * 2
    assert result.lineage.traced and result.lineage.trained_on == first[1].lineage.trained_on and not result.promotion


@pytest.mark.parametrize("source", ["run1", "registry", "registry/{}", "pulled", "pulled/model.safetensors"])
def test_a_local_run_takes_over_the_records_of_its_start_however_that_is_named(first, tmp_path, source):
    series, record = first[0], "north/trained/set.safetensors"
    write_atomically(series.folder / "registry.sites" / record, b"marks")
    pull(Address(series.registry.url), series.folder / "pulled")
    spec = tiny_spec(sites=[series.site("north")], startFrom=source.format(series.registry.index().model))
    inherit(tmp_path, spec, series.folder)
    assert (tmp_path / record).read_bytes() == b"marks"


def test_a_bare_file_seeds_an_empty_registry_and_the_verdict_says_that_it_is_untraced(series):
    bare = shutil.copy(series.folder / "run1" / "model.safetensors", series.folder / "bare.safetensors")
    assert series.next(training=BRIEF, startFrom="/gone").run().promotion.version.parent == 1  # the current model wins
    shutil.rmtree(series.folder / "registry")
    result = series.next(training=BRIEF, startFrom=str(bare)).run()
    assert result.lineage.started_from == str(bare) and not result.lineage.traced
    assert result.promotion.verdict.current == 1 and "training patients are unknown" in result.promotion.verdict.message


def test_the_gate_works_with_masked_and_compressed_updates(series):
    series.write("east")
    sites = [*map(series.site, (*SITES, "east"))]
    for fields in ({"privacy": {"secureAggregation": True}}, {"training": BRIEF | {"compression": "float16"}}):
        version = series.next({"margin": 1}, **{"training": BRIEF, "sites": sites} | fields).run().promotion.version
        assert version.outcome == "Promoted" and version.parent == version.number - 1
        assert all(test.current["auc"] > 0.9 for site, test in version.sites.items() if site in SITES)


def test_progress_names_the_sites_that_cannot_describe_their_data(series):
    (series.folder / "data" / "south" / "labels.csv").unlink()
    run = series.next(training=BRIEF, promotion=None, minSites=1)
    run.run()
    assert run.tracker.progress.failed == {"south": "DataMissing"}


def test_a_model_is_converted_for_differential_privacy_and_not_back(series):
    start, seen = series.folder / "run1" / "model.safetensors", []
    private = series.next(
        training=BRIEF, promotion=None, startFrom=str(start), privacy={"differential": {"epsilon": 8}}
    )
    result, stored = private.run(first_models(seen)), tensors(start.read_bytes())
    assert {name for name in stored if "running_" in name}.isdisjoint(seen[0])
    assert all(seen[0][name] == stored[name] for name in (min(stored), max(stored)))
    assert any("Epsilon counts this experiment only" in warning for warning in result.warnings)
    plain = series.next(promotion=None, startFrom=str(private.folder))
    with plain.hub() as grid, pytest.raises(InputError, match="is GroupNorm, and the spec's is the model's own"):
        plain.serve(grid)


def test_a_resumed_study_keeps_its_start_and_its_folds_test_only_unseen_patients(series):
    file, seen = series.folder / "run1" / "model.safetensors", []
    start, kept = tensors(file.read_bytes()), series.registry.current().data["north"]
    run = series.next(training=BRIEF, promotion=None, startFrom=str(file), study={"folds": 2})
    run.tracker = Hooked({1: crash})
    with pytest.raises(Crash):
        run.run()
    file.unlink()
    run.tracker = Tracker()
    result = run.run(first_models(seen))
    assert seen == [start] * 2
    assert sum(each.test.sites["north"].count for each in result.runs) == kept.images - kept.size("train")
    assert [len(name) for name in result.lineage.trained_on["north"]].count(len(kept.fingerprint) + 2) == 1


def test_a_registry_that_cannot_be_written_is_named_before_any_site_is_there(series):
    run = series.next({"registry": str(series.folder / "run1" / "report.html")})
    with run.hub() as grid, pytest.raises(InputError, match=r"spec\.promotion\.registry: cannot write"):
        run.serve(grid)


def test_a_start_that_does_not_fit_fails_before_any_site_is_there(series):
    task = {"preset": "oct", "classes": ["amd", "normal"], "imageSize": 32}
    run = series.next(promotion=None, startFrom=series.registry.url, task=task)
    with run.hub() as grid, pytest.raises(InputError, match="its classes are normal, amd in that order"):
        run.serve(grid)
