import pytest

from fedwright.cli.summary import print_fetched
from fedwright.results.publish import publish
from fedwright.results.summary import summarize_model
from fedwright.storage import open_storage
from tests.support.reports import decided, with_tests
from tests.support.results import make_result


def test_a_perfect_ranking_that_finds_nobody_is_said_not_to_work(tmp_path, capsys):
    blind = {"north": decided(20, 15, flagged=0, found=0), "south": decided(9, 8, flagged=1, found=0)}
    publish(open_storage(str(tmp_path)), with_tests(make_result(), blind), b"")
    print_fetched(tmp_path)
    verdict, north, south, *_ = capsys.readouterr().out.splitlines()
    assert verdict.startswith("The model does not work.")
    assert north == "  north: found 0 of 15 patients with amd, missed 15, falsely flagged 0 of 20 without it"
    assert south == "  south: found 0 of 8 patients with amd, missed 8, falsely flagged 1 of 9 without it"


def test_a_large_site_does_not_hide_a_small_one():
    tests = {"north": decided(200, 200, flagged=3, found=195), "south": decided(20, 15, flagged=0, found=0)}
    message = summarize_model(with_tests(make_result(), tests)).message
    assert message.startswith("The model works overall, but is often wrong at south. ")


def test_a_site_that_withholds_is_named_without_counts():
    summary = summarize_model(make_result(withheld={"south": [0, 1]}))
    assert (summary.outcome, summary.lines[-1]) == ("Works", "  south: withheld its counts")
    assert summarize_model(make_result(withheld={"north": [0, 1], "south": [0, 1]})).outcome == "Unknown"


@pytest.mark.parametrize(("strategy", "own"), [("fedbn", True), ("apfl", False)])
def test_it_says_when_the_figures_are_not_the_stored_files(strategy, own):
    assert ("sites' own models" in summarize_model(make_result(strategies=[strategy])).message) == own
