import asyncio

from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.resources.experiment import KIND
from fedwright.controller.runtime import health
from fedwright.controller.runtime.objects import UID
from fedwright.controller.runtime.store import STALL_SECONDS, Store


def thing(uid, version=1, kind=KIND, namespace="lab", parent=None, **fields):
    metadata = {"uid": uid, "resourceVersion": str(version), "labels": {UID: parent} if parent else {}}
    return {"kind": kind, "metadata": metadata | ({"namespace": namespace} if namespace else {}), "spec": {}} | fields


def filled(*objects):
    store = Store()
    for obj in objects:
        store.put(obj)
    return store


def children(store, uid):
    return {child["metadata"]["uid"] for child in store.with_children(uid)[1]}


def test_only_a_cluster_wide_resource_has_children_in_other_namespaces():
    store = filled(thing("e"), thing("m", kind="FederatedMember", namespace=None))
    for parent in "em":
        for namespace in ("lab", "other"):
            assert store.put(thing(parent + namespace, kind="Pod", namespace=namespace, parent=parent)) == {parent}
    assert (children(store, "e"), children(store, "m")) == ({"elab"}, {"mlab", "mother"})


def test_a_child_that_changes_hands_wakes_both_and_no_key_is_kept():
    store = filled(thing("a"), thing("b"), thing("s", kind="Secret", parent="a"))
    assert store.put(thing("s", 2, "Secret", parent="b", data={"tls.key": "private"})) == {"a", "b"}
    assert not children(store, "a") and "private" not in str(store.with_children("b"))


def test_it_is_ready_once_all_that_existed_is_seen_or_known_to_be_gone():
    store = Store()
    store.expect({"a": 1, "b": 1, "c": 1})
    store.put(thing("a"))
    store.remove("b")
    assert not store.is_ready
    store.compare(store.uids(), {"a": 1}, 0)
    assert store.is_ready


def test_a_missed_deletion_is_noticed_and_an_object_newer_than_the_list_is_kept():
    store = filled(thing("e"), thing("old", kind="Job", parent="e"), thing("gone"))
    before = store.uids()
    store.put(thing("new", kind="Job", parent="e"))
    assert store.compare(before, {"e": 1}, 0) == {"e", "gone"}
    assert children(store, "e") == {"new"} and store.with_children("gone") is None and len(store.resources(KIND)) == 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 9))))
def test_the_newest_version_wins_whether_a_watch_or_a_write_brought_it(arrivals):
    store = filled(thing("e"))
    for is_watched, version in arrivals:
        (store.put if is_watched else store.refresh)(thing("e", version))
    assert store.resources(KIND) == [thing("e", max([1, *(version for _, version in arrivals)]))]
    store.remove("e")
    store.refresh(thing("e", 10))
    assert not store.uids()


def test_a_watch_that_lags_is_healthy_and_one_that_has_stalled_fails_the_probe():
    store = filled(thing("e"))

    async def probe():
        async with TestClient(TestServer(health.application(lambda: store.is_stalled))) as client:
            return (await client.get("/healthz")).status

    def sweep(step, **listed):
        store.compare(store.uids(), listed, step * (STALL_SECONDS + 1))
        return asyncio.run(probe())

    assert sweep(0, e=2, brief=1) == 200
    store.put(thing("e", 2))
    assert sweep(1, e=3) == 200  # always one change behind, and one object came and went unseen
    assert sweep(1.1, e=3) == 200
    assert sweep(2, e=4) == 503
    store.put(thing("e", 4))
    assert sweep(3, e=4, unseen=1) == 200
    assert sweep(4, e=4, unseen=1) == 503
