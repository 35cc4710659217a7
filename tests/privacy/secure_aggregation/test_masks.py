import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.privacy.secure_aggregation import masks as words
from fedwright.privacy.secure_aggregation.masks import BLOCK_BYTES, Mask
from fedwright.strategies.fedavg import Upload, average

# NIST SP 800-38A, F.5.5: CTR-AES256.
KEY = bytes.fromhex("603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4")
COUNTER = bytes.fromhex("f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff")
STREAM = bytes.fromhex(
    "0bdf7df1591716335e9a8b15c860c502 5a6e699d536119065433863c8f657b94"
    "1bc12c9c01610d5d0d8bd6a3378eca62 2956e1c8693536b1bee99c73a31576b6"
)


def test_the_mask_is_the_published_key_stream_across_words_of_both_widths():
    mask, parts = Mask(KEY, True, COUNTER), [np.zeros(3, np.uint32), np.zeros(5, np.uint64), np.zeros(3, np.uint32)]
    for part in parts:
        mask.apply(part)
    assert b"".join(part.tobytes() for part in parts) == STREAM


def test_a_shorter_key_is_refused():
    with pytest.raises(ValueError, match="key size"):
        Mask(KEY[:16], True)


def masked(updates, model, images, rng):
    keys = {(a, b): rng.bytes(32) for a in range(len(updates)) for b in range(a)}
    return [
        words.mask(
            update, model, n, sum(images), [Mask(key, site == pair[0]) for pair, key in keys.items() if site in pair]
        )
        for site, (update, n) in enumerate(zip(updates, images, strict=True))
    ]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 10**6), min_size=3, max_size=8), st.sampled_from([1e-6, 1e-2, 5.0]), st.integers(0, 99))
def test_the_unmasked_sum_is_fedavg(images, step, seed):
    rng = np.random.default_rng(seed)
    model = {
        "kernel": rng.normal(size=(3, BLOCK_BYTES // 8 + 1)).astype(np.float32),
        "variance": rng.uniform(1000, 9000, 64).astype(np.float32),
        "scale": np.asarray(2.5, np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "positions": np.arange(12).reshape(3, 4),
        "bn.num_batches_tracked": np.asarray(7),
    }
    updates = [
        model
        | {name: (model[name] + step * rng.normal(size=model[name].shape)).astype("f4") for name in ("kernel", "scale")}
        | {"variance": rng.uniform(0, 9000, 64).astype(np.float32), "bn.num_batches_tracked": np.asarray(7 + n)}
        | {"control": rng.normal(size=(4, 4), scale=30).astype(np.float32)}
        for n in images
    ]
    uploads, plain = masked(updates, model, images, rng), [*map(Upload, images, updates)]
    assert not words.total(words.CHECK, uploads).any()
    assert words.total(words.CHECK, uploads[1:]).all()
    for name in updates[0]:
        found, wanted = words.mean(name, uploads, model.get(name), sum(images)), average(name, plain)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("shape", "limit"), [((2, 2), 63), ((2,), 2e9)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_change_survives_at_many_sites_and_a_larger_one_is_refused(shape, limit, sign):
    model = {"w": np.zeros(shape, np.float32)}
    largest = {"w": np.full(shape, sign * np.nextafter(np.float32(limit), 0), np.float32)}
    uploads = [words.mask(largest, model, 1, 128, []) for _ in range(128)]
    np.testing.assert_allclose(words.mean("w", uploads, model["w"], 128), largest["w"], rtol=1e-6)
    for value in (limit, np.inf, np.nan):
        with pytest.raises(words.OutOfRange, match="w is not finite, or is past the range"):
            words.mask({"w": np.full(shape, sign * value, np.float32)}, model, 1, 128, [])


def test_all_but_one_upload_sum_to_noise():
    rng, model = np.random.default_rng(0), {"w": np.zeros((256, 256), np.float32)}
    uploads = masked([model] * 3, model, [1, 1, 1], rng)
    for seen in (uploads[:1], uploads[:2], uploads[1:]):
        bits = np.unpackbits(words.total("w", seen).reshape(-1, 1).view(np.uint8), axis=1)
        assert np.abs(bits.mean(axis=0) - 0.5).max() < 0.01
