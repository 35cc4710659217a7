"""The real site program, with a trainer that only nudges the weights as the peers' sites do.

Receiving, checking and loading the model, and serialising and uploading it, are all unchanged.
"""

from benchmarks.peers.loop import nudge
from benchmarks.stand_in import evaluation, no_moments
from fedwright.site.__main__ import main
from fedwright.training import batch_norm
from fedwright.training.trainer import Outcome, Trainer
from fedwright.transport import program


def _train(trainer: Trainer, *_: object) -> Outcome:
    nudge(trainer.network)
    return Outcome(0.5, {})


if __name__ == "__main__":
    Trainer.train = _train
    Trainer.evaluate = lambda *_, **__: evaluation()
    batch_norm.moments = lambda trainer, tensors, round: no_moments(tensors)
    program.stop(main())
