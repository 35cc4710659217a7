"""Each strategy's rounds against its formula, written out with autograd and torch's stock SGD."""

import copy
import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal, kl_divergence

from fedwright.api.messages.protocol import Evaluate, Evaluated, Trained
from fedwright.strategies.assemble import assemble
from fedwright.training import batch_norm
from fedwright.training.trainer import round_seed
from fedwright.transport import records
from tests.support.strategies import FOR_TWO_SITES
from tests.support.training import copy_of, oct_inputs, site_data, site_trainer

pytestmark = pytest.mark.slow

ROUNDS, RATE, MRI_MU = 3, 0.2, 0.01


def statistics(model, hospitals, g):
    """Of all the hospitals' batches together, each hospital weighing as much as its training images."""
    total = sum(hospital.n for hospital in hospitals)
    parts = [(h.n / total / len(h.sample), *batch) for h in hospitals for batch in h.activations(g)]
    mean = sum(share * own for share, own, _ in parts)
    variance = sum(share * (spread + (own - mean) ** 2) for share, own, spread in parts)
    return {key: mean if key.endswith("mean") else variance for key in model if "running_" in key}


def distance(these, those, names, power):
    return sum((these[name] - those[name]).abs().pow(power).sum() for name in names)


class Hospital:
    def __init__(self, name, strategy, w, first, data, trainer):
        self.name, self.strategy, self.w, self.data, self.batches = name, strategy, w, data, trainer.batches
        self.trainer, self.n = trainer, int((data.splits == 0).sum())
        w.load_state_dict(first, strict=False)
        self.frozen = {key for key, p in w.named_parameters() if not p.requires_grad}
        self.private = set()
        if strategy == "fedbn":
            self.private = {key for key in first if key.startswith(("body.1.", "body.norm.", "body.same_norm."))}
        elif strategy.startswith("fedmri"):
            self.private = {"head.weight", "head.bias"}
        self.shared = [key for key, p in w.named_parameters() if p.requires_grad and key not in self.private]
        self.v, self.alpha = copy.deepcopy(w), torch.tensor(0.5)
        self.control = {key: torch.zeros_like(first[key]) for key in self.shared}
        self.references = []
        if strategy == "fedsr":
            shape = w.head.classify.weight.shape
            self.references = [nn.Parameter(t) for t in (torch.zeros(shape), torch.ones(shape), torch.zeros(()))]

    def train(self, round, g, server):
        self.w.load_state_dict(g, strict=False)
        self.w.train(), self.v.train()
        optimizer = torch.optim.SGD([*self.w.parameters(), *self.v.parameters(), *self.references], 0, foreach=False)
        batches, summed = self.batches(round), 0.0
        torch.manual_seed(round_seed(0, self.name, round))
        for step, rows in enumerate(batches, (round - 1) * len(batches)):
            rate = RATE * (1 + math.cos(math.pi * (step + 0.5) / (ROUNDS * len(batches)))) / 2
            optimizer.param_groups[0]["lr"], summed = rate, summed + rate
            optimizer.zero_grad()
            self.loss(*oct_inputs(self.data, rows), g, server, rate).backward()
            optimizer.step()
        upload = {key: tensor for key, tensor in copy_of(self.w).items() if key not in self.private | self.frozen}
        if self.strategy == "scaffold":
            for key in self.shared:
                upload[f"control_change/{key}"] = (g[key] - upload[key]) / summed - server.control[key]
                self.control[key] += upload[f"control_change/{key}"]
        return upload

    def loss(self, x, y, g, server, rate):
        w, v = dict(self.w.named_parameters()), dict(self.v.named_parameters())
        if self.strategy == "fedsr":
            (m, s), (a, rho, c) = self.encode(x), self.references
            z = m + s * torch.randn(m.shape)
            kl = kl_divergence(Normal(c.exp() * m, c.exp() * s), Normal(a[y], F.softplus(rho)[y])).sum(1)
            return F.cross_entropy(self.w.head.classify(z), y) + 0.01 * z.norm(dim=1).mean() + 0.001 * kl.mean()
        z_w = self.w.head(self.w.body(x))
        loss = F.cross_entropy(z_w, y)
        match self.strategy:
            case "fedprox":
                return loss + distance(w, g, self.shared, 2) / 2
            case "fedmri" | "fedmri-exact" if server.uploads:
                start = g if self.strategy == "fedmri" else w
                total = sum(distance(start, upload, self.shared, 1) for upload in server.uploads)
                return loss + MRI_MU * distance(w, g, self.shared, 1) / total
            case "scaffold":
                return loss + sum((w[key] * (server.control[key] - self.control[key])).sum() for key in self.shared)
            case "ditto":
                return loss + F.cross_entropy(self.v(x), y) + 0.1 / 2 * distance(v, g, self.shared, 2)
            case "apfl":
                z_v = self.v(x)
                z = self.alpha * z_v + (1 - self.alpha) * z_w.detach()
                slope = ((z.softmax(1) - F.one_hot(y, 2)) * (z_v - z_w)).sum(1).mean().detach()
                self.alpha = (self.alpha - rate * slope).clamp(0, 1)
                return loss + F.cross_entropy(z, y)
        return loss

    def encode(self, x):
        m, raw = self.w.head.encode(self.w.body(x)).chunk(2, 1)
        return m, F.softplus(raw)

    @torch.no_grad()
    def activations(self, g):
        """The mean and the variance at the one BatchNorm, in each batch that the statistics are measured on."""
        self.w.load_state_dict(g, strict=False)
        stem = next(self.w.body.children())
        maps = [stem(oct_inputs(self.data, rows)[0]) for rows in self.sample]
        return [(each.mean((0, 2, 3)), each.var((0, 2, 3))) for each in maps]

    @torch.no_grad()
    def validation_loss(self, g):
        self.w.load_state_dict(g, strict=False)
        self.w.eval(), self.v.eval()
        x, y = oct_inputs(self.data, (self.data.splits == 1).nonzero()[0])
        if self.strategy == "fedsr":
            m, s = self.encode(x)
            samples = [self.w.head.classify(m + s * noise).softmax(1) for noise in self.w.head.noise]
            assert len(samples) == 20
            return F.nll_loss(torch.stack(samples).mean(0).log(), y).item()
        share = {"apfl": self.alpha, "ditto": 1}.get(self.strategy, 0)
        return F.cross_entropy(share * self.v(x) + (1 - share) * self.w(x), y).item()


class Coordinator:
    def __init__(self, strategy, g, trainable):
        self.strategy, self.g, self.trainable, self.uploads = strategy, g, trainable, []
        self.m, self.v, self.control = ({key: torch.zeros_like(g[key]) for key in trainable} for _ in range(3))

    def aggregate(self, uploads, sizes):
        def mean(key):
            if not uploads[0][key].is_floating_point():
                return max(upload[key] for upload in uploads)
            return sum(n / sum(sizes) * upload[key].double() for n, upload in zip(sizes, uploads, strict=True)).float()

        g = {key: mean(key) for key in self.g}
        for key in self.trainable:
            delta = g[key] - self.g[key]
            if self.strategy == "fedavgm":
                self.m[key] = 0.9 * self.m[key] + delta
                g[key] = self.g[key] + self.m[key]
            elif self.strategy == "fedadam":
                self.m[key], self.v[key] = 0.9 * self.m[key] + 0.1 * delta, 0.99 * self.v[key] + 0.01 * delta**2
                g[key] = self.g[key] + 0.01 * self.m[key] / (self.v[key].sqrt() + 0.001)
            elif self.strategy == "scaffold":
                self.control[key] = self.control[key] + mean(f"control_change/{key}")
        self.g, self.uploads = g, uploads


@pytest.mark.parametrize("model", ["smooth", "Awkward"])
@pytest.mark.parametrize("strategy", FOR_TWO_SITES)
def test_every_round_follows_the_formula(study, model, strategy):
    run, spec = study.run(model, strategy), study.lab.spec
    start, hospitals = study.of(run, round=1)[0], []
    first = start.down() | start.down("frozen")
    for site in ("north", "south"):
        data = site_data(spec, study.lab.folder, site)
        trainer = site_trainer(spec, study.lab.folder, site, run=run, data=data)
        hospitals.append(Hospital(site, strategy, assemble(run), first, data, trainer))
    assert hospitals[0].n > hospitals[1].n
    shared = {key: tensor for key, tensor in first.items() if key not in hospitals[0].private | hospitals[0].frozen}
    server = Coordinator(strategy, shared, hospitals[0].shared)

    for round in range(1, ROUNDS + 1):
        uploads = [hospital.train(round, server.g, server) for hospital in hospitals]
        server.aggregate(uploads, [hospital.n for hospital in hospitals])
        for hospital in hospitals:
            hospital.sample = batch_norm.batches(hospital.trainer, round)
        server.g |= statistics(server.g, hospitals, server.g)
        for hospital, upload in zip(hospitals, uploads, strict=True):
            (trained,) = (each for each in study.of(run, round=round) if each.site == hospital.name)
            validated = study.of(run, Evaluate, round=round, split="validation", variant="own")
            (judged,) = (each for each in validated if each.site == hospital.name)
            assert records.body_of(trained.reply.content, Trained).images == hospital.n
            torch.testing.assert_close(trained.up(), upload, atol=2e-5, rtol=1e-4)
            torch.testing.assert_close(judged.model(), server.g, atol=2e-5, rtol=1e-4)
            loss = records.body_of(judged.reply.content, Evaluated).evaluation.loss
            own = statistics(hospital.private, [hospital], server.g)
            assert loss == pytest.approx(hospital.validation_loss(server.g | own), abs=1e-5)


def final_model(study, strategy):
    return study.of(study.run("smooth", strategy), Evaluate, round=ROUNDS, split="validation")[0].model()


def test_the_strategies_differ_by_far_more_than_that_tolerance(study):
    """Or else the comparison above would pass with a term missing."""
    for one, other in itertools.combinations(FOR_TWO_SITES, 2):
        these, those = final_model(study, one), final_model(study, other)
        if these.keys() == those.keys():
            gap = max((these[key] - those[key]).abs().max() for key in these)
            assert gap == 0 if {one, other} <= {"fedavg", "apfl", "ditto"} else gap > 2e-4, (one, other)


def test_fedprox_without_its_term_is_fedavg(study):
    torch.testing.assert_close(final_model(study, "fedprox (mu=0.0)"), final_model(study, "fedavg"), atol=0, rtol=0)


def test_all_arms_start_from_the_same_body(study):
    starts = [study.of(study.run("smooth", name), round=1)[0].down() for name in [*FOR_TWO_SITES, None]]
    bodies = [{key: tensor for key, tensor in start.items() if key.startswith("body.")} for start in starts]
    for body in bodies[1:]:
        torch.testing.assert_close(body, bodies[0], atol=0, rtol=0)
