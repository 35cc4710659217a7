"""`python -m fedwright.site LAUNCH_FILE`: one site, for one experiment."""

import logging
import os
import warnings
from contextlib import suppress

from fedwright.api.messages.launch import SiteLaunch
from fedwright.common.errors import EXIT_BAD_INPUT, EXIT_FAILED, SiteCode
from fedwright.transport import program


def main() -> int:
    launch = program.start(SiteLaunch)
    os.environ["HF_HUB_OFFLINE"] = "1"
    # A library's warning may quote a file's name, and the pod's log leaves the hospital.
    warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())

    from fedwright.site.app import SiteApp
    from fedwright.transport import node
    from fedwright.transport.certificates import Credentials
    from fedwright.transport.channel import Route

    site = SiteApp(launch)
    try:
        site.warm_up()
        credentials, route = Credentials.read(launch.certificates), Route(launch.proxy, launch.namespace)
        if node.serve(site.app, launch.address, launch.uid, credentials, route):
            site.volume.discard_private()
            return 0
    except Exception as error:
        site.fail(error)
    if site.failure is None:
        return 0
    if launch.termination_log:
        with suppress(OSError):
            launch.termination_log.write_text(site.failure.value)
    return EXIT_FAILED if site.failure is SiteCode.INTERNAL else EXIT_BAD_INPUT


if __name__ == "__main__":
    program.stop(main())
