import numpy as np
import pytest
from safetensors.numpy import load, load_file

from fedwright.api.messages.protocol import EVALUATE, TRAIN
from fedwright.transport import records
from tests.support.federation import outcome
from tests.support.messages import model_in

pytestmark = pytest.mark.slow


def compressed(lab):
    lab.spec = lab.spec.model_copy(update={"training": lab.spec.training.model_copy(update={"compression": "float16"})})
    return lab


@pytest.mark.parametrize("strategy", ["fedavg", "scaffold", "fedmri"])
def test_kernels_cross_as_float16_and_the_stored_model_is_the_validated_one(make_lab, strategy):
    crossed, validated = [], {}

    def tap(site, message, answer):
        reply, kind = answer(message), message.metadata.message_type
        if kind == TRAIN:
            crossed.extend(load(records.bytes_of(each.content, "weights")) for each in (message, reply))
        if kind == EVALUATE and "validation" in records.parts(message.content)[0].decode():
            validated[int(message.metadata.group_id)] = model_in(message)
        return reply

    plain, lab = (
        make_lab("plain", 2, strategy={"name": strategy}),
        compressed(make_lab("half", 2, strategy={"name": strategy})),
    )
    plain.run()
    best = lab.run(tap).runs[0].best_round
    stored, exact = (load_file(each.folder / "model.safetensors") for each in (lab, plain))
    for name, tensor in stored.items():
        assert tensor.dtype == exact[name].dtype
        assert all((each[name].dtype == np.float16) == (tensor.ndim > 1) for each in crossed)
        np.testing.assert_array_equal(tensor, validated[best][name])
        # Measured statistics follow the rounding of every weight before them.
        np.testing.assert_allclose(tensor, exact[name], atol=0.05 if "running_" in name else 0.02, rtol=0.02)


def test_a_compressed_run_resumes_bit_for_bit_and_sends_each_model_once(make_lab):
    calm, lab = compressed(make_lab("calm")), compressed(make_lab("hit"))
    rounds = calm.run().runs[0].rounds
    lab.crash_after(2)
    lab.run()
    assert outcome(lab.folder) == outcome(calm.folder)
    assert rounds[-1].bytes_sent < 0.7 * rounds[0].bytes_sent
