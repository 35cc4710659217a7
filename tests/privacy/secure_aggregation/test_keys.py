import datetime
from dataclasses import replace

import numpy as np
import pytest

from fedwright.privacy.secure_aggregation.keys import Occasion, RoundKey
from fedwright.transport.certificates import Identity, create_authority, issue

AUTHORITY, NOW = create_authority(), Occasion("uid", 0, 1, "model")


def key(site, occasion=NOW, *, holder=None, uid="uid", authority=AUTHORITY, **options):
    return RoundKey(occasion, site, 10, issue(authority, Identity(uid, "site", holder or site), **options))


def stream(masks):
    total = np.zeros(4, np.uint64)
    for mask in masks:
        mask.apply(total)
    return total


def test_masks_cancel_and_are_new_at_every_attempt():
    def attempt():
        keys = {site: key(site) for site in "abc"}
        return [stream(each.masks({site: other.advert for site, other in keys.items()})) for each in keys.values()]

    first, second = attempt(), attempt()
    assert not sum(first).any() and not sum(second).any()
    assert len({each.tobytes() for each in first + second}) == 6


FALSE = {
    "a swapped key": lambda: key("b").advert.model_copy(update={"key": key("b").advert.key}),
    "another weight": lambda: key("b").advert.model_copy(update={"images": 1}),
    "another round": lambda: key("b", replace(NOW, round=2)).advert,
    "another model": lambda: key("b", replace(NOW, model="other")).advert,
    "another site's certificate": lambda: key("b", holder="c").advert,
    "another experiment's certificate": lambda: key("b", uid="other").advert,
    "another authority": lambda: key("b", authority=create_authority()).advert,
    "an expired certificate": lambda: key("b", lifetime=datetime.timedelta(minutes=-1)).advert,
    "no certificate": lambda: key("b").advert.model_copy(update={"certificate": "x"}),
}


@pytest.mark.parametrize("case", FALSE)
def test_a_false_key_is_refused(case):
    own = key("a")
    with pytest.raises(ValueError, match="the key of site b is not that site's"):
        own.masks({"a": own.advert, "b": FALSE[case](), "c": key("c").advert})
