import json
import tracemalloc

import pytest
from flwr.app import ArrayRecord, ConfigRecord, RecordDict
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.transport import records, wire
from fedwright.transport.wire import CHUNK, Head, Receiver, Sender, WireError

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)

sizes = st.sampled_from([0, 1, 100, CHUNK - 1, CHUNK, CHUNK + 1])
blobs = st.builds(lambda size, seed: (seed * size)[:size], sizes, st.binary(min_size=1, max_size=3))
names = st.text(max_size=8)
contents = st.tuples(
    st.dictionaries(names.map("c{}".format), st.dictionaries(names, st.text(max_size=20), max_size=3), max_size=3),
    st.dictionaries(names.map("a{}".format), st.dictionaries(names, blobs, min_size=1, max_size=2), max_size=2),
)


def build(configs, arrays):
    return RecordDict(
        {name: ConfigRecord(values) for name, values in configs.items()}
        | {name: ArrayRecord({k: records.as_array(v) for k, v in values.items()}) for name, values in arrays.items()}
    )


def plain(content):
    def data(array):
        return array.path.read_bytes() if isinstance(array, records.Spooled) else array.data

    return (
        {name: dict(record) for name, record in records.of_kind(content, ConfigRecord).items()},
        {
            name: {key: data(array) for key, array in record.items()}
            for name, record in records.of_kind(content, ArrayRecord).items()
        },
    )


def frames_of(content):
    return list(Sender(remember=False).frames(Head(type="train"), build(*content)))


def head(*sizes, **fields):
    arrays = [{"record": "r", "name": str(index), "size": size} | fields for index, size in enumerate(sizes)]
    return json.dumps({"arrays": arrays}).encode()


@seeded
@given(st.lists(contents, min_size=1, max_size=3), st.lists(st.integers(0, 2), max_size=6))
def test_any_sequence_of_messages_arrives_as_it_was_sent(pool, order):
    sender, sent = Sender(remember=True), [pool[index % len(pool)] for index in order]
    receiver = Receiver(iter([frame for each in sent for frame in sender.frames(Head(), build(*each))]))
    assert [plain(receiver.read()[1]) for _ in sent] == sent
    with pytest.raises(EOFError):
        receiver.read()


@seeded
@given(content=contents)
def test_spooled_arrays_are_the_same_and_go_with_their_message(tmp_path_factory, content):
    spool = tmp_path_factory.mktemp("spool")
    assert plain(Receiver(iter(frames_of(content)), spool).read()[1]) == content
    assert not list(spool.iterdir())


@seeded
@given(contents, st.data())
def test_part_of_a_message_is_never_taken_for_all_of_it(content, data):
    frames = frames_of(content)
    last = data.draw(st.integers(0, len(frames) - 1))
    cut = frames[last][: data.draw(st.integers(0, len(frames[last]) - 1))]
    with pytest.raises(EOFError):
        Receiver(iter(frames[:last])).read()
    with pytest.raises(WireError):
        Receiver(iter([*frames[:last], cut])).read()


@seeded
@given(contents, st.data())
def test_a_damaged_head_gives_a_message_or_a_wire_error(content, data):
    first, *rest = frames_of(content)
    at = data.draw(st.integers(0, len(first) - 1))
    try:
        _, received = Receiver(iter([first[:at] + data.draw(st.binary(max_size=2)) + first[at + 1 :], *rest])).read()
    except (WireError, EOFError):
        return
    assert sum(len(data) for record in plain(received)[1].values() for data in record.values()) <= sum(map(len, rest))


def test_an_array_that_the_peer_holds_is_not_sent_again():
    sender, model = Sender(remember=True), bytes(3 * CHUNK)
    counts = [len(list(sender.frames(Head(), records.content("{}", weights=each)))) for each in (model, model, b"x")]
    assert counts == [4, 1, 2]


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (head(1001), "past the limit"),
        (head(600, 600), "past the limit"),
        (head(10**30), "past the limit"),
        (head(2000, -1500), "malformed"),
        (head(*[1] * 9), "malformed"),
        (head(1, repeat=True), "never sent"),
        (b" " * (wire.MAX_HEAD + 1), "longer than"),
        (b"[" * 100_000, "malformed"),
    ],
    ids=range(8),
)
def test_limits_are_checked_before_any_tensor_is_read(tmp_path, frame, words):
    frames = iter([frame, b"next"])
    with pytest.raises(WireError, match=words):
        Receiver(frames, tmp_path).read(limit=1000)
    assert (list(frames), list(tmp_path.iterdir())) == ([b"next"], [])


def test_a_size_that_is_only_announced_takes_no_memory():
    receiver = Receiver(iter([head(0), head(wire.MAX_ARRAY_BYTES)]))
    receiver.read()
    tracemalloc.start()
    with pytest.raises(EOFError):
        receiver.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < CHUNK
