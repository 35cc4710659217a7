"""Why the server goes without a site's answer, and the failure when it cannot."""

from typing import Self

from fedwright.api.messages.protocol import MALFORMED
from fedwright.common.errors import EXIT_BAD_INPUT, FedwrightError, SiteCode

ABSENT, DROPPED = "SiteAbsent", "SiteDropped"


class Refusal(Exception):
    """`reason` is a fixed word for status. The message continues "site north: …" and names nothing of its data."""

    def __init__(self, reason: str, message: str, *, bad_input: bool = False) -> None:
        super().__init__(message)
        self.reason, self.bad_input = reason, bad_input

    @classmethod
    def reported(cls, word: str | None) -> Self:
        if word == MALFORMED:
            return cls.malformed()
        code = SiteCode(word) if word in list(SiteCode) else SiteCode.INTERNAL
        return cls(code.value, code.advice, bad_input=code.is_bad_input)

    @classmethod
    def malformed(cls, what: str = "it is malformed or too large") -> Self:
        return cls("UpdateRefused", f"its answer was refused: {what}")

    @classmethod
    def diverged(cls) -> Self:
        advice = "its update holds NaN or infinity and was refused; lower training.optimizer.learningRate"
        return cls(SiteCode.DIVERGED.value, advice)

    @classmethod
    def absent(cls, seconds: int) -> Self:
        return cls(ABSENT, f"it is not connected, and the server waited {seconds} s; check its pod and its network")

    @classmethod
    def late(cls, seconds: int) -> Self:
        return cls("RoundTimedOut", f"it did not answer within deadlines.roundSeconds ({seconds})")

    @classmethod
    def data_changed(cls) -> Self:
        advice = "its images or labels have changed since the experiment began; put them back, or start a new one"
        return cls("DataChanged", advice, bad_input=True)


class TooFewSites(FedwrightError):
    def __init__(self, message: str, site: str, refusal: Refusal) -> None:
        super().__init__(message, reason=refusal.reason)
        self.site = site
        if refusal.bad_input:
            self.exit_status = EXIT_BAD_INPUT


def too_few(lost: dict[str, Refusal], needed: int, asked: int) -> TooFewSites:
    by_cause: dict[str, list[str]] = {}
    for site, refusal in lost.items():
        by_cause.setdefault(str(refusal), []).append(site)
    message = ". ".join(f"site {' and site '.join(sites)}: {cause}" for cause, sites in by_cause.items())
    if needed < asked:
        message += f". That leaves fewer than minSites ({needed})"
    return TooFewSites(message, *next(iter(lost.items())))
