"""A current model from an earlier version of decoding."""

import numpy as np
import pytest
from PIL import Image

from fedwright.api import model_card as card
from fedwright.common.errors import InputError
from fedwright.promotion.stored_models import StoredModel
from tests.support.federation import build_in_this_process
from tests.support.retraining import TRAINING, Series

BRIEF = TRAINING | {"rounds": 1, "localEpochs": 1}


def test_it_is_used_until_a_site_has_a_picture_that_decodes_differently(tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    series = Series(tmp_path)
    series.write()
    with monkeypatch.context() as patch:
        patch.setattr(card, "DECODING", 1)
        series.next().run()
    start = {"startFrom": str(series.runs[0].folder / "model.safetensors"), "promotion": None, "training": BRIEF}
    assert series.next(**start).run().lineage.started_from
    file = next((tmp_path / "data" / "south").glob("*.png"))
    deep = np.asarray(Image.open(file), np.uint16) * 16
    deep[0, 0] = 65535
    Image.fromarray(deep).save(file)
    with pytest.raises(InputError, match=r"site south differently.*must be retrained"):
        series.next(**start).run()
    version = series.next(training=BRIEF).run().promotion.version
    assert (version.parent, version.outcome) == (None, "HeldBack")
    assert "must be retrained" in version.reasons[0]
    assert StoredModel.of(series.registry, version).card.decoding == 2
