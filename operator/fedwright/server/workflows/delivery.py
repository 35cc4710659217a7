"""Handing the final model and result to the hospitals in other clusters."""

from functools import partial

from flwr.serverapp import Grid

from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.messages.protocol import DELIVER, Answer
from fedwright.results.schema import MODEL_FILE, RESULT_FILE, Result
from fedwright.server.federation import Federation
from fedwright.storage import Storage
from fedwright.transport import records


def deliver(launch: ServerLaunch, grid: Grid, storage: Storage, result: Result) -> list[str]:
    """Returns a warning for each member that took part and did not get them. The results are safe by now."""
    members = [site.name for site in launch.spec.sites if site.member]
    if not members:
        return []
    content = records.content(None, weights=storage.get(MODEL_FILE), result=storage.get(RESULT_FILE))
    deadlines = launch.spec.deadlines.model_copy(update={"experiment_seconds": None})
    federation = Federation(grid, launch.spec.model_copy(update={"deadlines": deadlines}))
    federation.spare = len(federation.sites)
    compose = partial(federation.message, kind=DELIVER, content=content, round=0)
    federation.ask([site for site in members if site in result.data], compose, Answer, least=0)
    return [
        f"Site {site} did not get the model and the report, because {refusal}. Send it what `fedwright fetch` gives."
        for site, refusal in federation.refusals.items()
    ]
