from tests.support.images import load, write_folders


def test_patients_count_and_not_images_and_so_does_every_fold(tmp_path, state):
    write_folders(tmp_path / "scans", ["normal", "amd"], 160, "north")
    data = load(tmp_path / "scans", state)
    assert data.summary.splits["test"] == [12, 12]
    assert [data.summary_to_send(least, None) for least in (None, 0, 1, 3)] == [data.summary] * 4
    for sent in (data.summary_to_send(4, None), data.summary_to_send(3, 10)):
        assert (sent.withheld, sent.class_images) == ([0, 1], [None, None])
        assert [sent.size(split) for split in sent.splits] == [112, 24, 24]
