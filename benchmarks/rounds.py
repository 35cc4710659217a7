"""What a round costs without training, and the server's memory in the same runs."""

import functools
from statistics import median

from benchmarks import federation
from benchmarks.federation import resnet_spec, round_times, threads_per_site
from benchmarks.lab import isolated
from benchmarks.page import table, target
from benchmarks.peers import flare, flower, secagg
from benchmarks.peers.environment import FLARE, FLOWER, peers_python
from benchmarks.peers.work import Work


@functools.cache
def _outcomes(quick: bool) -> tuple[dict, dict, dict]:
    """fedwright's, FLARE's and Flower's. The slower a round, the fewer are run."""

    def work(rounds: int) -> Work:
        sites = {"north": None, "south": None}
        return Work(rounds=2 if quick else rounds, threads=threads_per_site(2), sites=sites, start=None, keep=None)

    python = peers_python()
    return (
        isolated(federation.run, spec=resnet_spec(2, 4 if quick else 11), sites="nudging"),
        isolated(flare.run, python=python, work=work(11)),
        isolated(flower.run, python=python, work=work(4)),
    )


def round_cost(quick: bool) -> str:
    ours, on_flare, on_flower = map(round_times, _outcomes(quick))
    real = isolated(federation.run, spec=resnet_spec(2, 4 if quick else 11), sites="real")
    beyond = [whole - work for whole, work in zip(round_times(real), real["work_seconds"][1:], strict=True)]
    return _times(
        ("fedwright", ours, target("a quarter of FLARE's", 4 * median(ours) <= median(on_flare))),
        (FLARE, on_flare, ""),
        (FLOWER, on_flower, ""),
        ("fedwright, real training subtracted", beyond, target("0.4 s", median(beyond) <= 0.4)),
    )


def secure(quick: bool) -> str:
    rounds = 3 if quick else 11
    masked, plain = (
        round_times(isolated(federation.run, spec=resnet_spec(3, rounds, privacy=privacy), sites="nudging"))
        for privacy in ({"secureAggregation": True}, {})
    )
    theirs = round_times(isolated(secagg.run, rounds=rounds))
    return _times(
        ("fedwright, masked", masked, target("half of SecAgg+'s", 2 * median(masked) <= median(theirs))),
        ("Flower's SecAgg+", theirs, ""),
        ("fedwright, not masked", plain, ""),
    )


def _times(*rows: tuple[str, list[float], str]) -> str:
    """Each row is a name, the rounds' seconds and a target. The first is what the others are set against."""
    return table(
        ["", "Median, s", "Range, s", "Rounds", "Against fedwright", "Target"],
        [
            [
                name,
                f"{median(times):.2f}",
                f"{min(times):.2f}–{max(times):.2f}",
                len(times),
                f"{median(times) / median(rows[0][1]):.1f}×",
                goal,
            ]
            for name, times, goal in rows
        ],
    )


def memory(quick: bool) -> str:
    ours, on_flare, on_flower = (outcome["memory"] for outcome in _outcomes(quick))

    def row(name: str, peaks: dict[str, float], goal: str = "") -> list[str]:
        figures = [f"{peaks[part]:,.0f}" for part in ("together", "main", "child")]
        return [name, *figures, f"{peaks['together'] / ours['together']:.1f}×", goal]

    return table(
        ["Peak, MB", "All processes at once", "Main process", "Largest child", "Against fedwright", "Target"],
        [
            row("fedwright", ours, target("half of FLARE's", 2 * ours["together"] <= on_flare["together"])),
            row(FLARE, on_flare),
            row(FLOWER, on_flower),
        ],
    )
