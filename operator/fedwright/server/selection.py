"""Choosing between rounds, trials and models, on validation data only."""

from fedwright.api.training import Selection
from fedwright.results.counts import Evaluation
from fedwright.results.schema import Validation
from fedwright.results.validation import summarize


def usable_metric(wanted: Selection, *candidates: Validation) -> Selection:
    """Loss stands in where any site's AUC is undefined."""
    defined = all(each.auc is not None and None not in each.sites.values() for each in candidates)
    return wanted if defined else "loss"


def rank(validation: Validation, metric: Selection) -> tuple[float, float]:
    """Higher is better. Loss breaks ties, since an AUC can reach 1 long before the classes are right."""
    return (validation.auc or 0.0) if metric == "auc" else -validation.loss, -validation.loss


def compare(new: dict[str, Evaluation], old: dict[str, Evaluation], wanted: Selection) -> tuple[bool, bool]:
    """Whether `new` is to be preferred, and whether its figure is strictly better, on the sites that judged both."""
    common = new.keys() & old.keys()
    if not common:
        return True, True
    mine, theirs = (summarize({site: each[site] for site in common}) for each in (new, old))
    metric = usable_metric(wanted, mine, theirs)
    return rank(mine, metric) > rank(theirs, metric), rank(mine, metric)[0] > rank(theirs, metric)[0]
