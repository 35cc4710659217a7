"""How much of a slow link a round uses, and how many bytes cross it."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import federation
from benchmarks.federation import PORT, resnet_spec
from benchmarks.lab import Failed, Lab, isolated
from benchmarks.page import table, target
from benchmarks.relay import Relay

BITS_PER_SECOND, DELAY_SECONDS = 100e6, 0.05
ROWS: dict[str, dict] = {"fedwright": {}, "fedwright, float16": {"compression": "float16"}}
"""Each row's name, and the fields of `training` that its spec sets."""

_SITES, _RELAY_PORT = 2, PORT + 1
_LEAST_SHARE, _BARE_SHARE, _FRAMING = 0.85, 0.95, 1.02


def over_link(lab: Lab, spec: dict) -> dict:
    """The mean round after the first, whose download of the first weights is extra, for one site."""
    relay = Relay(_RELAY_PORT, PORT, BITS_PER_SECOND, DELAY_SECONDS)
    outcome = federation.run(lab, spec, "nudging", dial=_RELAY_PORT)
    start, *_, end = outcome["round_ends"]
    rounds = len(outcome["round_ends"]) - 1
    carried = {way: relay.carried(way, start, end) / rounds / len(spec["sites"]) for way in ("down", "up")}
    return carried | {"seconds": (end - start) / rounds, "model_bytes": outcome["model_bytes"]}


def bare_socket(lab: Lab, size: int) -> dict:
    """`size` bytes down and then up."""

    def site() -> None:
        with socket.create_connection(("127.0.0.1", _RELAY_PORT)) as connection:
            connection.sendall(connection.recv(size, socket.MSG_WAITALL))

    relay = Relay(_RELAY_PORT, PORT, BITS_PER_SECOND, DELAY_SECONDS)
    with socket.create_server(("127.0.0.1", PORT)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(site)
        with listener.accept()[0] as connection:
            start = time.monotonic()
            connection.sendall(bytes(size))
            connection.recv(size, socket.MSG_WAITALL)
            end = time.monotonic()
    return {way: relay.carried(way, start, end) for way in ("down", "up")} | {"seconds": end - start}


def _share(crossing: dict) -> float:
    return 8 * (crossing["down"] + crossing["up"]) / BITS_PER_SECOND / crossing["seconds"]


def link(quick: bool) -> str:
    rounds = 2 if quick else 3
    crossings = {
        name: isolated(over_link, spec=resnet_spec(_SITES, rounds, training)) for name, training in ROWS.items()
    }
    size = crossings["fedwright"]["model_bytes"]
    bare = isolated(bare_socket, size=size)
    if not _BARE_SHARE <= _share(bare) <= 1:
        raise Failed(
            f"a bare socket got {_share(bare):.0%} of the link, so the relay is not true; is the machine busy?"
        )

    def row(name: str, crossing: dict, *goals: str) -> list[str]:
        megabytes = [f"{crossing[way] / 1e6:.1f}" for way in ("down", "up")]
        return [name, f"{crossing['seconds']:.2f}", *megabytes, f"{_share(crossing):.0%}", "; ".join(goals)]

    def goals(crossing: dict) -> list[str]:
        once = max(crossing["down"], crossing["up"]) <= _FRAMING * size
        return [target(f"{_LEAST_SHARE:.0%}", _share(crossing) >= _LEAST_SHARE), target("once each way", once)]

    return table(
        ["", "Round, s", "To a site, MB", "From a site, MB", "Share of the link", "Targets"],
        [*(row(name, crossing, *goals(crossing)) for name, crossing in crossings.items()), row("Bare socket", bare)],
    )
