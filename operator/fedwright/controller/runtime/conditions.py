"""Standard Kubernetes conditions, and what they say of a spec that cannot be read."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import ValidationError

from fedwright.api.resources.status import Condition
from fedwright.controller.runtime.objects import timestamp


def next_condition(
    old: Iterable[Condition], kind: str, holds: bool, reason: str, message: str, generation: int, now: datetime
) -> Condition:
    since = (each.last_transition_time for each in old if (each.type, each.status) == (kind, str(holds)))
    return Condition(
        type=kind,
        status="True" if holds else "False",
        reason=reason,
        message=message,
        last_transition_time=next(since, timestamp(now)),
        observed_generation=generation,
    )


def spec_errors(error: ValidationError) -> list[str]:
    return [f"spec.{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
