"""The report's technical terms, each explained where it first appears."""

import re

from markupsafe import Markup

# The term, the pattern that finds it, and its meaning.
TERMS = [
    ("Federating", r"federat", "training one model at several hospitals, while every image stays where it is."),
    ("Test patients", r"test patient|in the test", "those who were set aside, only to try the finished model on."),
    ("Falsely flagged", r"falsely flagged", "given a class that they do not have."),
    (
        "Balanced accuracy",
        r"balanced accuracy",
        "the share of each class that the model gets right, averaged over the classes. 1 is perfect.",
    ),
    ("Accuracy", r"(?<!balanced )accuracy", "the share of all answers that are right. A common class dominates it."),
    (
        "AUC",
        r"\bAUC\b",
        "the chance that the model ranks a case with a condition above one without it: 0.5 is guessing and 1 is "
        "perfect. It does not say whether the model’s decisions are right.",
    ),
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
    ("Calibrated", r"calibrat", "adjusted so that a probability of 80% comes true about 80% of the time."),
    ("Threshold", r"threshold", "the probability from which a patient is flagged."),
    ("Sensitivity", r"sensitivity", "the share of those with a condition whom the model finds."),
    ("Specificity", r"specificity", "the share of those without a condition whom the model rightly does not flag."),
    (
        "Sensitivity at 90% specificity",
        r"sensitivity at 90%",
        "how many the model would find if it were set to flag at most 10% of the others; likewise at 95%. The setting "
        "is picked on these same patients, so expect somewhat less.",
    ),
    ("Precision", r"precision", "the share of those whom the model flags who have the condition."),
    (
        "F1",
        r"\bF1\b",
        "from 0 to 1, and high only if few are missed and few wrongly flagged. Macro is the plain mean over the "
        "classes that have patients, and weighted counts each by its size.",
    ),
    ("Cohen’s κ", r"κ", "agreement with the labels beyond chance: 0 is none and 1 is perfect."),
    (
        "Brier score",
        r"Brier",
        "the mean squared error of the probabilities. 0 is perfect, and an even guess between two classes scores 0.25. "
        "With more classes, it is summed over them.",
    ),
    ("ANB error", r"ANB error", "the typical error in the angle between the landmarks A, N and B."),
    ("Confusion matrix", r"confusion matri", "each true class’s patients, by the class that the model gave them."),
    (
        "ROC curve",
        r"\bROC\b",
        "the share found against the share wrongly flagged, from the strictest setting to the laxest. The nearer to "
        "the top left corner, the better.",
    ),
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

    def __init__(self) -> None:
        self._left = list(TERMS)

    def explained(self, part: Markup, *, folded: bool = False) -> Markup:
        """The part, and then the terms that are new in it. A reader may never open a part that is `folded`."""
        text = re.sub(r"<[^>]*>", " ", part)
        new = [term for term in self._left if re.search(term[1], text, re.IGNORECASE)]
        if not folded:
            self._left = [term for term in self._left if term not in new]
        entries = [Markup("<div><dt>{}:</dt> <dd>{}</dd></div>").format(name, meaning) for name, _, meaning in new]
        return part + Markup('<dl class="terms">{}</dl>').format(Markup().join(entries)) if new else part
