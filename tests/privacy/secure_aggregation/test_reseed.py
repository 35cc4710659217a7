"""That a masked run never trains as another did, whose updates the hub could subtract from its sum."""

from fedwright.api.planning.plan import plan
from fedwright.privacy.secure_aggregation.reseed import Seeds
from fedwright.storage.state_volume import Volume
from tests.support.federation import Lab
from tests.support.specs import tiny_spec

LOCAL = [{"name": name, "data": {"synthetic": {"images": 40}}} for name in "abc"]
MEMBERS = [LOCAL[0], *(site | {"member": site["name"]} for site in LOCAL[1:])]


def seeds(folder, uid, sites, masked=True, **fields):
    spec = tiny_spec(sites=sites, privacy={"secureAggregation": masked}, **fields)
    launch = Lab(spec, folder).site_launch("a").model_copy(update={"uid": uid})
    chosen = Seeds(launch, Volume(launch.state, uid))
    return [chosen.of(run) for group in plan(spec, "class") for run in group.runs]


def test_a_hospital_that_joins_under_masking_is_not_summed_with_updates_that_the_hub_has_seen(tmp_path):
    before, after = seeds(tmp_path, "1", MEMBERS[:2], masked=False), seeds(tmp_path, "2", MEMBERS)
    assert before != after == seeds(tmp_path, "2", MEMBERS) != seeds(tmp_path, "3", MEMBERS)
    assert before == seeds(tmp_path, "4", MEMBERS[:2], masked=False)


def test_each_trial_has_its_own_seed_since_a_batch_size_may_change_one_site_alone(tmp_path):
    study = {"search": {"over": [{"field": "training.batchSize", "values": [64, 100, 128]}]}}
    masked = seeds(tmp_path, "1", LOCAL, study=study)
    assert len(set(masked)) == 3 and masked[0] == seeds(tmp_path, "2", LOCAL, masked=False)[0]
