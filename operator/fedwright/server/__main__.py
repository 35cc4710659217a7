"""`python -m fedwright.server LAUNCH_FILE`: one experiment's server.

It outlives the experiment, to tell its launcher the outcome and to send home any site that connects late.
"""

import logging
import shutil
import traceback
from pathlib import Path

from flwr.app import Context, RecordDict

from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.messages.progress import Failure
from fedwright.api.planning.plan import participants
from fedwright.common.errors import EXIT_FAILED, FedwrightError
from fedwright.server import progress
from fedwright.server.app import server_app
from fedwright.server.checkpoints.store import Superseded
from fedwright.server.progress import Tracker
from fedwright.transport import flower, program
from fedwright.transport.certificates import Credentials
from fedwright.transport.grid import StreamGrid
from fedwright.transport.listener import Listener

log = logging.getLogger("fedwright.server")


def main() -> None:
    launch = program.start(ServerLaunch)
    scratch = launch.scratch / "server"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    launch = launch.model_copy(update={"scratch": scratch})
    tracker, grid = Tracker(), StreamGrid(participants(launch.spec), scratch)
    listener = Listener(launch.uid, grid, lambda: tracker.progress, launch.members)
    if launch.metrics_port:
        sites = [site.name for site in launch.spec.sites]
        progress.serve(launch.metrics_port, progress.ServerMetrics(tracker, sites, lambda: grid.connected))
    service = listener.listen(launch.address, Credentials.read(launch.certificates))
    try:
        server_app(launch, tracker)(grid, Context(flower.RUN_ID, 1, {}, RecordDict(), {}))
    except Superseded:
        log.warning("another server has taken this experiment over")
        program.stop(EXIT_FAILED)
    except FedwrightError as error:
        log.error("%s: %s", error.reason, error, extra={"reason": error.reason, "site": error.site})
        tracker.update(phase="Failed", failure=Failure.of(error))
    except Exception as error:
        log.exception("the server crashed")
        # In a cluster the log goes with the pod, so the message says where.
        frames = traceback.extract_tb(error.__traceback__)[-6:]
        where = " > ".join(f"{'/'.join(Path(f.filename).parts[-2:])}:{f.lineno} {f.name}" for f in frames)
        message = f"the server met an unexpected error ({error!r:.300}) in {where}; report this as a bug"
        tracker.update(phase="Failed", failure=Failure(reason="ServerCrashed", message=message))
    grid.finish(tracker.progress.phase == "Succeeded")
    service.wait_for_termination()


if __name__ == "__main__":
    main()
