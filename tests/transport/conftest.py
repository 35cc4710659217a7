from concurrent.futures import ThreadPoolExecutor

import pytest
from flwr.app import Message
from flwr.clientapp import ClientApp

from fedwright.transport import node
from tests.support.federation import UID, Lab
from tests.support.specs import tiny_spec


@pytest.fixture
def lab(tmp_path):
    return Lab(tiny_spec(), tmp_path)


@pytest.fixture
def join(lab):
    """Start a site that answers with `answer(content)`, and return the future of how the experiment ends for it."""

    def start(site="north", answer=lambda content: content, address=None):
        app = ClientApp()
        app.train()(lambda message, context: Message(answer(message.content), reply_to=message))
        credentials = lab.credentials("site", site)
        return pool.submit(node.serve, app, address or lab.address, UID, credentials)

    with ThreadPoolExecutor(4) as pool:
        yield start
        with lab.hub() as grid:  # sends home whoever is still dialling
            grid.finish(False)
            pool.shutdown()
