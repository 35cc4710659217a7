"""`fedwright threshold`."""

from typing import TYPE_CHECKING

from fedwright.cli.progress import console

if TYPE_CHECKING:
    from fedwright.local.threshold import Thresholded


def print_threshold(fitted: "Thresholded") -> None:
    print(f"On {fitted.images:,} validation images of {fitted.patients:,} patients:")
    for name, rates in (("before", fitted.before), ("after", fitted.after)):
        rule = "no threshold" if rates.threshold is None else f"threshold {rates.threshold:.4g}"
        print(f"  {name + ':':7} {rule}, sensitivity {rates.sensitivity:.3f}, specificity {rates.specificity:.3f}")
    print("The threshold was fitted on these images, so new patients may fare worse.")
    for warning in fitted.warnings:
        console().print(f"warning: {warning}")
    print(f"Model: {fitted.path}")
