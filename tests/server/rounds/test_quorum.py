"""Sites that are slow, frozen, absent or late."""

import signal
import threading
import time

import pytest
from flwr.app import Error, Message

from fedwright.api.messages.protocol import DESCRIBE, EVALUATE, TRAIN, Evaluate, Train
from fedwright.common.errors import FedwrightError
from fedwright.transport import records
from fedwright.transport.channel import HEARTBEAT_VARIABLE
from tests.support.federation import UID, Hooked, outcome, wait_for
from tests.support.specs import synthetic_sites

pytestmark = pytest.mark.slow

THREE = synthetic_sites("north", "south", "west")


def missed(result):
    return [each.missed for each in result.runs[0].rounds]


def is_round(message, number):
    return message.metadata.message_type == TRAIN and message.metadata.group_id == str(number)


def test_a_slow_site_is_waited_for_even_with_a_quorum(make_lab):
    def tap(site, message, answer):
        time.sleep(3 if site == "south" and is_round(message, 2) else 0)
        return answer(message)

    lab = make_lab(minSites=1, deadlines={"graceSeconds": 1, "joinSeconds": 2})
    assert missed(lab.run(tap)) == [[]] * 4


def test_a_late_update_is_refused_and_its_site_goes_on_from_its_last_counted_state(make_lab):
    over, states = threading.Event(), []

    def tap(site, message, answer):
        reply = answer(message)
        if site == "south" and message.metadata.message_type == TRAIN:
            state = records.body_of(message.content, Train).state
            states.append(state and state.round)
            if is_round(message, 2):
                over.wait(60)
        return reply

    def refusing(site, message, answer):
        skip = site == "south" and is_round(message, 2)
        return Message(Error(0, "SiteCrashed"), reply_to=message) if skip else answer(message)

    lab = make_lab(strategy={"name": "apfl"}, minSites=1, deadlines={"roundSeconds": 5})
    never_trained = make_lab("never", strategy={"name": "apfl"}, minSites=1)
    never_trained.run(refusing)
    lab.tracker = Hooked({2: over.set})
    result = lab.run(tap)
    assert (missed(result), states) == ([[], ["south"], [], []], [None, 1, 1, 3])
    assert "Site south is not in round 2." in result.warnings
    assert any("south" in warning and "roundSeconds" in warning for warning in result.warnings)
    assert outcome(lab.folder) == outcome(never_trained.folder)


def test_a_frozen_site_is_exposed_by_its_heartbeat_and_rejoins_when_it_thaws(make_lab, monkeypatch):
    monkeypatch.setenv(HEARTBEAT_VARIABLE, "2")
    lab = make_lab(strategy={"name": "apfl"}, minSites=1, deadlines={"graceSeconds": 1})
    with lab.hub() as grid, lab.program("south") as south:

        def thaw():
            south.send_signal(signal.SIGCONT)
            wait_for(lambda: "south" in grid.connected)

        wait_for(lambda: grid.connected, 300)
        lab.start_site("north")
        wait_for(lambda: len(grid.connected) == 2)
        lab.tracker = Hooked({1: lambda: south.send_signal(signal.SIGSTOP), 3: thaw})
        result = lab.serve(grid)
        grid.finish(True)
        assert south.wait(60) == 0
    assert missed(result) == [[], ["south"], ["south"], []]
    assert set(result.runs[0].test.sites) == {"north", "south"}
    assert not (lab.folder / "sites/south/experiments" / UID / "private").exists()


def test_with_a_quorum_an_absent_site_is_reported(make_lab):
    lab = make_lab(sites=THREE, minSites=2, deadlines={"graceSeconds": 0})
    result = lab.run(sites=["north", "south"])
    assert (missed(result), set(result.data)) == ([["west"]] * 4, {"north", "south"})
    assert sum(warning.startswith("Site west") for warning in result.warnings) == 3  # why, which rounds, and the test
    assert "Site west is not in rounds 1–4." in (lab.folder / "report.html").read_text()


@pytest.mark.parametrize("strategy", ["fedbn", "apfl", "ditto", "fedmri", "scaffold"])
def test_a_site_joins_late(make_lab, strategy):
    lab = make_lab(strategy={"name": strategy}, minSites=1, deadlines={"graceSeconds": 0})
    with lab.hub() as grid:
        lab.tracker = Hooked({2: lambda: (lab.start_site("south"), wait_for(lambda: "south" in grid.connected))})
        lab.start_site("north")
        result = lab.serve(grid)
    (run,) = result.runs
    assert (missed(result), set(result.data)) == ([["south"], ["south"], [], []], {"north", "south"})
    assert "south" in run.test.sites or any("south is missing from a test" in each for each in result.warnings)


def test_a_site_whose_data_is_repaired_joins_after_its_restart(make_lab):
    broken, lab = [True], make_lab(minSites=1)

    def tap(site, message, answer):
        if broken and message.metadata.message_type == DESCRIBE:
            return Message(Error(0, "DataMissing"), reply_to=message)
        return answer(message)

    with lab.hub() as grid:

        def restart():
            broken.clear()
            grid.open_stream("south", lambda: None)  # ends the site's stream
            wait_for(lambda: grid.streams_opened(3) == 3)

        lab.tracker = Hooked({2: restart})
        lab.start_site("north"), lab.start_site("south", tap)
        assert missed(lab.serve(grid)) == [["south"], ["south"], [], []]


def test_a_test_never_comes_from_fewer_than_the_quorum(make_lab):
    def tap(site, message, answer):
        testing = (
            message.metadata.message_type == EVALUATE and records.body_of(message.content, Evaluate).split == "test"
        )
        return Message(Error(0, "OutOfMemory"), reply_to=message) if testing and site == "south" else answer(message)

    lab = make_lab(sites=THREE, strategy={"name": "apfl"}, minSites=2, deadlines={"graceSeconds": 0})
    with pytest.raises(FedwrightError, match="site south: its device ran out of memory"):
        lab.run(tap, ["north", "south"])


@pytest.mark.parametrize(
    ("come", "named"), [([], "north and site south and site west"), (["south"], "north and site west")]
)
def test_sites_that_never_come_are_named_at_the_deadline(make_lab, come, named):
    lab = make_lab(sites=THREE, minSites=2, deadlines={"joinSeconds": 2})
    with (
        lab.hub() as grid,
        pytest.raises(FedwrightError, match=rf"^site {named}: it is not .*minSites \(2\)") as caught,
    ):
        for site in come:
            lab.start_site(site)
        lab.serve(grid)
    assert caught.value.reason == "SiteAbsent"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_sites_that_go_one_after_the_other_are_all_named(make_lab):
    def tap(site, message, answer):
        if is_round(message, 2):
            time.sleep(1 if site == "south" else 0)
            raise SystemExit
        return answer(message)

    with pytest.raises(FedwrightError, match="site north and site south: it is not connected"):
        make_lab(deadlines={"joinSeconds": 3}).run(tap)


@pytest.mark.parametrize(
    ("field", "reason"), [("roundSeconds", "RoundTimedOut"), ("experimentSeconds", "DeadlineExceeded")]
)
def test_a_deadline_names_the_site_that_was_waited_for(make_lab, field, reason):
    over, lab = threading.Event(), make_lab(deadlines={field: 4})

    def tap(site, message, answer):
        if site == "south" and is_round(message, 1):
            over.wait(60)
        return answer(message)

    with lab.hub() as grid, pytest.raises(FedwrightError, match=rf"deadlines\.{field} \(4\)") as caught:
        lab.start_site("north"), lab.start_site("south", tap)
        lab.serve(grid)
    over.set()
    assert caught.value.reason == reason
    assert "site south" in str(caught.value)
