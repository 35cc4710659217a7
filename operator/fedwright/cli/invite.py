"""`fedwright invite`. The secret is made here, and only its hash goes to the cluster."""

import math
import secrets
import sys
import time
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter, ValidationError

from fedwright.api.base import API_VERSION, DnsLabel
from fedwright.api.messages.membership import compose, hash_of
from fedwright.api.resources.member import MEMBER
from fedwright.common.errors import InputError
from fedwright.controller.runtime.objects import dig, timestamp
from fedwright.outputs.kubectl import Kubectl

_PATIENCE_SECONDS = 30


def invite_command(name: str, grants: list[str], hours: float, context: str | None) -> None:
    for label in (name, *grants):
        try:
            TypeAdapter(DnsLabel).validate_python(label)
        except ValidationError:
            raise InputError(f"{label!r} is not a name; use up to 63 small letters, digits and inner hyphens") from None
    if math.isnan(hours):
        raise InputError("--hours is not a number")
    kubectl, secret = Kubectl(None, context), secrets.token_hex(32)
    expires = timestamp(datetime.now(UTC) + timedelta(hours=hours))
    known = next((each for each in kubectl.find(MEMBER) if each["metadata"]["name"] == name), None)
    namespaces = [*dict.fromkeys([*(dig(known, "spec", "namespaces") or []), *grants])]
    spec = {"namespaces": namespaces, "invitation": {"hash": hash_of(secret), "expires": expires}}
    if known:
        member = kubectl.merge(MEMBER, name, {"spec": spec})
    else:
        member = kubectl.create({"apiVersion": API_VERSION, "kind": MEMBER, "metadata": {"name": name}, "spec": spec})
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (hub := dig(member, "status", "hub")):
        if time.monotonic() > deadline:
            raise InputError("no hub answers in this cluster; check that the chart has role=hub and its operator runs")
        time.sleep(0.3)
        member = kubectl.get(MEMBER, name)
    print(compose(name, hub, secret))
    notes = [f"This token works once, until {expires}. Send it to the hospital by a channel that you trust."]
    if dig(member, "status", "enrolment"):
        notes.append(f"{name} has enrolled before. Using this token locks that cluster's key out.")
    if not namespaces:
        notes.append("No namespace may ask this member yet; add one to its spec.namespaces.")
    print(*notes, sep="\n", file=sys.stderr)
