"""The report's technical terms, each explained where it first appears."""

import re

from markupsafe import Markup

from fedwright.results.report.parts import Term
from fedwright.tasks.interface.report import Report

_OPENING = [
    ("Federating", r"federat", "training one model at several hospitals, while every image stays where it is."),
    ("Test patients", r"test patient|in the test", "those who were set aside, only to try the finished model on."),
]
_TRAINING = [
    ("95% interval", r"95% interval", "the range in which the figure probably lies for many more patients like these."),
    ("Within noise", r"within noise", "this study cannot tell the two apart. That does not make them equal."),
    (
        "Fold",
        r"\bfolds?\b",
        "the patients are divided into parts, or folds, and each in turn tries a model that was trained without it.",
    ),
    ("Repeat", r"\brepeats?\b", "the same training again, with other random draws."),
    ("Centralised", r"centralised", "trained on all hospitals’ images, gathered in one place."),
    ("Strategy", r"strateg(y|ies)", "the way in which the hospitals’ training is combined."),
    ("Round", r"\brounds?\b", "each hospital trains for a while, and then their models are combined."),
    ("Validation patients", r"validation", "those who were set aside to follow the training and to tune the model."),
    ("Loss", r"\bloss\b", "the model’s mean error, as training measures it. Lower is better."),
    ("Epoch", r"\bepochs?\b", "one pass over a hospital’s training images."),
]
_STATISTICS = [
    ("Standard deviation", r"standard deviation", "how far single values typically lie from their mean."),
    (
        "p, Holm",
        r"\bHolm\b",
        "how often chance alone would give so large a difference, allowing for the number of comparisons. Below 0.05 "
        "counts as a finding.",
    ),
    ("Patient test", r"patient test p", "asks whether the luck of which patients were tried explains the difference."),
    ("Paired t-test", r"paired t-test", "asks whether the difference is steady. t is its size in standard errors."),
    ("Nadeau–Bengio", r"Nadeau", "a stricter t-test, which allows for models that shared much of their training."),
    ("Shapiro–Wilk", r"Shapiro", "checks that the differences are bell-shaped, as a t-test assumes."),
    ("Grey level", r"grey level", "a pixel’s brightness, from 0 for black to 255 for white."),
]


class Glossary:
    """It remembers what it has explained, so a page's parts must pass through it in the order of reading."""

    def __init__(self, view: Report) -> None:
        self.left: list[Term] = [*_OPENING, *view.terms, *_TRAINING, *view.detail_terms, *_STATISTICS]

    def explained(self, part: Markup, *, folded: bool = False) -> Markup:
        """The part, and then the terms that are new in it. A reader may never open a part that is `folded`."""
        text = re.sub(r"<[^>]*>", " ", part)
        new = [term for term in self.left if re.search(term[1], text, re.IGNORECASE)]
        if not folded:
            self.left = [term for term in self.left if term not in new]
        entries = [Markup("<div><dt>{}:</dt> <dd>{}</dd></div>").format(name, meaning) for name, _, meaning in new]
        return part + Markup('<dl class="terms">{}</dl>').format(Markup().join(entries)) if new else part
