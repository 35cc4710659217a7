"""How round time and the server's memory grow with the number of sites."""

import psutil

from benchmarks import federation
from benchmarks.federation import median_round, resnet_spec
from benchmarks.lab import Unavailable, isolated
from benchmarks.page import table, target

_BYTES_PER_SITE = 200e6
_LINEAR_SLACK = 1.25
_MEMORY_GROWTH_MB = 300


def sites(quick: bool) -> str:
    counts, rounds = ((2, 4, 8), 2) if quick else ((2, 10, 50), 4)
    if psutil.virtual_memory().available < (needed := counts[-1] * _BYTES_PER_SITE):
        raise Unavailable(f"{counts[-1]} stand-in sites need {needed / 1e9:.0f} GB of free memory")
    outcomes = {count: isolated(federation.run, spec=resnet_spec(count, rounds), sites="stand-in") for count in counts}
    each = {count: median_round(outcome) / count for count, outcome in outcomes.items()}
    peaks = {count: outcome["memory"]["main"] for count, outcome in outcomes.items()}
    few, some, many = counts
    slowdown, growth = each[many] / each[some], peaks[many] - peaks[few]
    rows = [[n, f"{each[n] * n:.2f}", f"{1000 * each[n]:.0f}", f"{peaks[n]:,.0f}"] for n in counts]
    return (
        f"{table(['Sites', 'Round, s', 'For each site, ms', 'Server peak, MB'], rows)}\n\n"
        f"- A site costs {slowdown:.2f}× as much at {many} sites as at {some}. "
        f"{target(f'Linear, within {_LINEAR_SLACK}×', slowdown <= _LINEAR_SLACK)}.\n"
        f"- From {few} sites to {many}, the server's memory changes by {growth:+,.0f} MB. "
        f"{target(f'Within {_MEMORY_GROWTH_MB} MB', growth <= _MEMORY_GROWTH_MB)}."
    )
