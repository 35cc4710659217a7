"""FedAvg on stock Flower, without encryption."""

from benchmarks.lab import Failed, Lab
from benchmarks.peers.superlink import run_app
from benchmarks.peers.work import Work, offer


def run(lab: Lab, work: Work) -> dict:
    ends, checkpoint = lab.folder / "round-ends", work["keep"] or lab.folder / "model.safetensors"
    environment = offer(work, lab.folder)
    outcome = run_app(
        lab,
        "from benchmarks.peers import flower_server\napp = flower_server.app",
        "from benchmarks.peers import flower_site\napp = flower_site.app",
        environment | {"BENCHMARK_ROUND_ENDS": ends, "BENCHMARK_CHECKPOINT": checkpoint},
        [environment | {"BENCHMARK_SITE": site, "OMP_NUM_THREADS": work["threads"]} for site in work["sites"]],
        seconds=120 * (1 + work["rounds"]),
    )
    round_ends = [float(line) for line in ends.read_text().split()] if ends.exists() else []
    if len(round_ends) != work["rounds"]:
        raise Failed("Flower did not finish every round")
    return outcome | {"round_ends": round_ends}
