import shutil

import pytest

import fedwright
from fedwright.common.errors import InputError
from fedwright.local.folder import claim
from fedwright.local.memory import available_memory
from fedwright.server.checkpoints.store import Checkpoints
from fedwright.storage import open_storage
from tests.support.specs import synthetic_sites, tiny, tiny_spec, write_experiment

LONGER = tiny_spec(training={"rounds": 9, "batchSize": 16})


def uid(folder, spec=None):
    with claim(folder, spec or tiny_spec()) as claimed:
        return claimed.uid


def test_a_spec_may_change_until_a_round_is_stored(tmp_path):
    first, checkpoints = uid(tmp_path, LONGER), Checkpoints(open_storage(str(tmp_path)))
    state = checkpoints.take_over()
    assert (second := uid(tmp_path)) != first
    checkpoints.commit(state)
    with pytest.raises(InputError, match=r"another spec \(spec.training.rounds was 3\)"):
        uid(tmp_path, LONGER)
    assert uid(tmp_path, tiny_spec(minSites=1, deadlines={"joinSeconds": 5})) == second


def test_a_folder_takes_one_run_at_a_time(tmp_path):
    with claim(tmp_path, tiny_spec()) as first:
        with pytest.raises(InputError, match="another fedwright run"):
            uid(tmp_path)
        assert first.scratch.exists()
    assert uid(tmp_path) == first.uid


@pytest.mark.parametrize("name", ["model.safetensors", "experiment.json"])
def test_a_users_own_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        uid(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_site_state_and_keys_are_private_and_outside(tmp_path):
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites/mine.png").touch()
    with claim(tmp_path, LONGER) as first:
        assert not first.state("north").is_relative_to(tmp_path)
        assert first.scratch.parent == first.states
        assert first.states.stat().st_mode & 0o777 == 0o700
    with claim(tmp_path, tiny_spec()) as corrected:
        assert corrected.states == first.states
    assert (tmp_path / "sites/mine.png").exists()


def test_a_registrys_state_is_private(tmp_path):
    (tmp_path / "models.sites").mkdir(mode=0o755)
    with claim(tmp_path / "out", tiny_spec(promotion={"registry": "models"}), tmp_path) as folder:
        assert (folder.states, folder.states.stat().st_mode & 0o777) == (tmp_path / "models.sites", 0o700)


def test_decoded_images_do_not_outlive_their_output_folder(tmp_path):
    caches = {}
    for name in ("kept", "deleted"):
        with claim(tmp_path / name, tiny_spec()) as folder:
            (cache := folder.state("north") / "datasets/data/cache").mkdir(parents=True)
            cache.with_name("splits.json").touch()
            caches[name] = cache
            if name == "deleted":
                shutil.rmtree(folder.path)
                uid(tmp_path / "kept")
                assert cache.exists(), "its run has not ended"
    with claim(tmp_path / "deleted", tiny_spec()) as again:
        assert not again.state("north").exists()
    assert [cache.exists() for cache in caches.values()] == [True, False]
    assert caches["deleted"].with_name("splits.json").exists()


def test_a_private_run_does_not_resume_without_what_it_has_spent(tmp_path):
    spec = tiny_spec(privacy={"differential": {"epsilon": 8}})
    with claim(tmp_path, spec) as folder:
        checkpoints = Checkpoints(open_storage(str(tmp_path)))
        checkpoints.commit(checkpoints.take_over())
    shutil.rmtree(folder.states)
    with pytest.raises(InputError, match="privacy that they have spent"):
        uid(tmp_path, spec)


def test_many_sites_are_warned_of_before_they_start(tmp_path):
    class Seen(Exception):
        pass

    def stop(progress):
        raise Seen(*progress.warnings)

    file = write_experiment(tmp_path / "spec.yaml", tiny(sites=synthetic_sites(*(f"s{n}" for n in range(30)))))
    with pytest.raises(Seen, match=r"needs at least 11\.4 GB of memory"):
        fedwright.run(file, tmp_path / "out", on_progress=stop)
    assert not [*(tmp_path / "out/logs").iterdir()]


def test_a_containers_limit_bounds_the_memory(tmp_path):
    (tmp_path / "meminfo").write_text("MemTotal: 900 kB\nMemAvailable:   500 kB\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert available_memory(tmp_path / "meminfo", tmp_path) == 512_000
    (tmp_path / "memory.max").write_text("4096\n")
    assert available_memory(tmp_path / "meminfo", tmp_path) == 4096
