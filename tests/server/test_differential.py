"""Whole experiments with differential privacy."""

import pytest
import torch
from flwr.app import Message
from safetensors.torch import load_file

from fedwright.api.messages.protocol import TRAIN
from fedwright.api.resources.privacy import Cap
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.inference.model import load_model
from fedwright.server.rounds.loop import Rounds
from fedwright.transport import records
from tests.support.accountants import renyi_epsilon
from tests.support.federation import Crash, Lab

PRIVACY = {"differential": {"epsilon": 3, "maxImagesPerPatient": 2}}


def test_a_whole_study_shares_one_epsilon_which_the_report_gives(make_lab):
    search = {"over": [{"field": "training.batchSize", "values": [4, 64]}]}
    lab = make_lab(rounds=2, privacy=PRIVACY, study={"baselines": ["local"], "folds": 2, "search": search})
    result = lab.run()
    page = (lab.folder / "report.html").read_text()
    for site in ("north", "south"):
        spent = result.privacy[site]
        assert sum(part.steps * part.sample_rate for part in spent.history) == pytest.approx(2 * 2 * 2 * 2)  # epochs
        assert 2.98 < spent.epsilon <= 3 and spent.patient_epsilon > 6
        assert spent.epsilon == pytest.approx(renyi_epsilon(spent.history, spent.delta), rel=0.005)
        assert f'<th scope="row">{site}</th><td>3.00</td>' in page
    assert "What ε does not cover" in page and "Secure aggregation" not in page
    stored = load_file(lab.folder / "model.safetensors")
    assert not [name for name in stored if "running" in name]
    assert load_model(lab.folder)(torch.zeros(1, 1, 32, 32, dtype=torch.uint8))["probabilities"].isfinite().all()


def test_a_server_and_sites_that_die_within_a_round_resume_and_spend_no_more(make_lab, monkeypatch):
    lab, uploads, validate = make_lab(privacy=PRIVACY, strategy={"name": "fedmri"}), [], Rounds._validate

    def tap(site, message, answer):
        reply = answer(message)
        if (site, message.metadata.message_type) == ("north", TRAIN):
            uploads.append(records.bytes_of(reply.content, "weights"))
        return reply

    def dying(rounds, number, trained):
        if number == 2:
            raise Crash
        return validate(rounds, number, trained)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Rounds, "_validate", dying)
        lab.run(tap)
    result = lab.run(tap)
    assert (len(uploads), len(set(uploads)), len(result.runs[0].rounds)) == (5, 4, 4)
    assert 2.98 < result.privacy["north"].epsilon <= 3


def test_past_its_cap_a_hospital_sends_nothing_but_its_refusal(make_lab):
    class Capped(Lab):
        def site_launch(self, site):
            return super().site_launch(site).model_copy(update={"cap": Cap(epsilon=2)} if site == "north" else {})

    replies = []

    def tap(site, message, answer):
        reply = answer(message)
        replies.extend([reply] * (site == "north"))
        return reply

    with pytest.raises(FedwrightError, match="north") as caught:
        make_lab(kind=Capped, privacy=PRIVACY).run(tap)
    assert caught.value.reason == SiteCode.BUDGET_SPENT
    assert replies and all(reply.has_error() for reply in replies)


def test_an_update_that_the_server_refused_still_counts(make_lab):
    def tap(site, message, answer):
        reply = answer(message)
        if (site, message.metadata.message_type, message.metadata.group_id) == ("south", TRAIN, "2"):
            return Message(records.content(records.parts(reply.content)[0].decode()), reply_to=message)
        return reply

    result = make_lab(rounds=2, privacy=PRIVACY, minSites=1).run(tap)
    assert result.runs[0].rounds[-1].missed == ["south"]
    assert 2.98 < result.privacy["south"].epsilon <= 3
