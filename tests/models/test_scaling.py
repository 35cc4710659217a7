"""The pixels, the size and the learning rate that pretrained weights get."""

import pytest
import timm
from safetensors.torch import save_file

from fedwright.api.catalog import HALF_RANGE, IMAGENET
from fedwright.api.planning import timm_models
from fedwright.api.planning.plan import require_buildable
from fedwright.common.errors import InputError
from fedwright.inference.model_file import read_card
from fedwright.models import timm_table
from fedwright.models.timm import require_scaling
from fedwright.training.trainer import Trainer
from tests.support.federation import build_in_this_process
from tests.support.retraining import CLASSES, Series
from tests.support.specs import tiny_spec
from tests.support.training import first_run

DINO = "timm/vit_small_patch14_dinov2.lvd142m"


def run_of(model, preset="oct", **task):
    return first_run(tiny_spec(task={"preset": preset, "classes": CLASSES, **task}, model=model))


def scaling_of(run):
    return run.preprocessing.mean, run.preprocessing.std


@pytest.mark.parametrize(
    ("model", "preset", "expected"),
    [
        ({"name": "resnet18"}, "oct", IMAGENET),
        ({"name": "resnet18", "weights": "copy.safetensors"}, "oct", IMAGENET),
        ({"name": "resnet18", "pretrained": False}, "oct", HALF_RANGE),
        ({"name": "alexnet"}, "oct", HALF_RANGE),
        ({"name": "inception-v3", "pretrained": False}, "generic", HALF_RANGE),
        ({"name": DINO}, "oct", IMAGENET),
        ({"name": "timm/vit_base_patch16_224"}, "generic", HALF_RANGE),
        ({"name": "timm/vit_base_patch16_224.dino"}, "oct", IMAGENET),
        ({"name": "timm/vit_base_patch16_224", "pretrained": False}, "generic", IMAGENET),
        ({"name": "timm/mobilevit_s"}, "generic", ((0, 0, 0), (1, 1, 1))),
    ],
)
def test_pretrained_weights_get_the_scaling_that_they_were_trained_with(model, preset, expected):
    assert scaling_of(run_of(model, preset)) == expected


def test_the_table_agrees_with_timm():
    listed = {name: traits for name in timm.list_pretrained() if (traits := timm_models.traits(name))}
    assert len(listed) > 1000
    for name, traits in listed.items():
        config = timm.models.get_pretrained_cfg(name)
        if len(config.mean) == 3 and traits.scaling:
            assert [*traits.scaling[0], *traits.scaling[1]] == pytest.approx([*config.mean, *config.std]), name
    for name in ("resnet18", "convnext_atto", "vit_small_patch14_dinov2"):
        assert timm_table.rows(name)[0][1:3] == [*timm_models.traits(name)[:2]]


def test_weights_that_are_newer_than_the_table_are_refused_if_they_expect_other_pixels(monkeypatch):
    require_scaling("mobilevit_s", run_of({"name": "timm/mobilevit_s"}).preprocessing)
    monkeypatch.setattr(timm_models, "traits", lambda name: None)
    with pytest.raises(InputError, match="newer than this release"):
        require_scaling("mobilevit_s", run_of({"name": "timm/mobilevit_s"}).preprocessing)


def test_each_family_has_its_learning_rate():
    models = [{"name": name} for name in ("resnet18", "timm/resnet50", "timm/convnext_tiny", DINO)]
    rates = [run_of(model).steps["north"].learning_rate for model in [*models, {"name": DINO, "pretrained": False}]]
    assert rates == pytest.approx([5e-4, 5e-4, 1e-4, 2e-5, 5e-4])


def test_a_default_size_is_rounded_to_the_patch_and_a_given_one_is_refused():
    assert [run_of({"name": DINO}, preset).preprocessing.size for preset in ("oct", "generic")] == [126, 224]
    with pytest.raises(InputError, match=r"imageSize: .* needs a multiple of 14, such as 70"):
        require_buildable(run_of({"name": DINO}, imageSize=64), warm=False)
    require_buildable(run_of({"name": DINO}, imageSize=64), warm=True)


@pytest.mark.slow
@pytest.mark.parametrize("warm", [True, False])
def test_a_stored_model_keeps_its_scaling_as_a_start_and_as_a_rival(tmp_path, monkeypatch, warm):
    build_in_this_process(monkeypatch)
    series, seen, evaluate = Series(tmp_path), [], Trainer.evaluate
    series.write(images=40)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "start.safetensors")
    shared = {"task": {"classes": CLASSES, "imageSize": 32}, "training": {"rounds": 1}}
    first = series.next(model={"name": "timm/test_resnet", "pretrained": False}, **shared)
    first.run()
    series.registry.promote(1, by="test")

    def noting(trainer, split, *arguments, **options):
        seen.append((split, scaling_of(trainer.run)))
        return evaluate(trainer, split, *arguments, **options)

    monkeypatch.setattr(Trainer, "evaluate", noting)
    model = {"name": "timm/test_resnet", "weights": str(tmp_path / "start.safetensors")}
    second = series.next({"warmStart": warm}, model=model, **shared)
    second.run()
    own = IMAGENET if warm else HALF_RANGE
    assert scaling_of(read_card(second.folder / "model.safetensors")) == own
    assert seen == [("validation", own)] * 2 + [("test", own)] * 2 + [("test", IMAGENET)] * 2
