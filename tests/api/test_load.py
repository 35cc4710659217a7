import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedwright.api.load import MAX_BYTES, load_experiment
from fedwright.common.errors import InputError
from tests.support.specs import ROOT

CLEAN = """\
apiVersion: fedwright.io/v1alpha1
kind: FederatedExperiment
metadata:
  name: amd
spec:
  task:
    classes: [normal, ödem]
  training:
    rounds: 10
    optimizer: {learningRate: 0.001}
  sites:
    - name: north
      data:
        path: scans
        labelMap: {DME: ödem}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "spec.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_experiment(tmp_path / "spec.yaml")

    return load


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


SAME = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": changed("\n", "\r\n"),
    "CR": changed("\n", "\r"),
    "Notepad's Unicode": changed("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "trailing spaces": changed("\n", "  \n"),
    "trailing tabs": changed("\n", "\t\n"),
    "a tab after the colon": changed("rounds: ", "rounds:\t"),
    "1e-3": changed("0.001", "1e-3"),
    "1E-03": changed("0.001", "1.0E-03"),
    ".001": changed("0.001", ".001"),
    "a quoted number": changed("10", '"10"'),
    "a key without a value": CLEAN + "  study:\n  minSites: null\n",
    "beside other resources": "---\nkind: Secret\ndata: {a: b}\n---\n" + CLEAN + "---\n",
    "from kubectl get": changed("  name: amd", "  name: amd\n  uid: abc\n  creationTimestamp: 2026-01-01T00:00:00Z")
    + "status: {phase: Succeeded}\n",
    "a merge key": changed("        path: scans\n", "        <<: {path: scans}\n"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_spec_as_people_save_it_reads_like_the_clean_one(load, form):
    assert load(SAME[form]).spec == load(CLEAN).spec


@pytest.mark.parametrize(
    "name", ["no", "On", "y", "1", "010", "1.10", "1e3", "0x1F", "null", "NULL", "~", "2024-01-02"]
)
def test_a_name_that_yaml_would_convert_stays_text(load, name):
    spec = load(changed("ödem", name).replace("path: scans", f"path: scans\n        ignoreLabels: [{name}]")).spec
    assert spec.task.classes == ["normal", name]
    assert spec.sites[0].data.label_map == {"DME": name}
    assert spec.sites[0].data.ignore_labels == [name]
    assert load(changed("DME", name)).spec.sites[0].data.label_map == {name: "ödem"}


REFUSED = {
    "Windows-1252": (CLEAN.encode("cp1252"), "save it as UTF-8"),
    "UTF-16 without a mark": (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
    "tabs": (changed("    rounds", "\trounds"), "line 9 .*spaces, not tabs"),
    "a non-breaking space": (changed("rounds: ", "rounds:\u00a0"), "line 10 .*non-breaking"),
    "a Markdown fence": (f"```yaml\n{CLEAN}```\n", "line 1 .*remove the lines with ```"),
    "a key twice": (changed("rounds: 10", "rounds: 10\n    rounds: 20"), "line 10 .*rounds is given twice"),
    "snake case": (changed("learningRate", "learning_rate"), "optimizer.learning_rate: .*did you mean learningRate"),
    "capitals": (changed("rounds", "Rounds"), "spec.training.Rounds: .*did you mean rounds"),
    "true for a number": (changed("10", "true"), r"spec.training.rounds: .*integer.*'true'"),
    "a fraction of a round": (changed("10", "2.5"), r"spec.training.rounds: .*'2.5'"),
    "not a number": (changed("0.001", "nan"), "learningRate: .*finite"),
    "a decimal comma": (changed("learningRate: 0.001", "weightDecay: 0,01"), "line 10 .*without a comma"),
    "no space after a colon": (changed("learningRate: ", "learningRate:"), "line 10 .*`field: value`"),
    "a label mapped to nothing": (changed("{DME: ödem}", "\n          DME:"), "labelMap.DME"),
    "an empty class": (changed("[normal, ödem]", "\n      - normal\n      -"), r"classes\[1\]"),
    "classes as one text": (changed("[normal, ödem]", "normal, ödem"), "spec.task.classes: .*list"),
    "a name for a mapping": (CLEAN + "  model: resnet18\n", r"spec.model: .*\{name: \.\.\.\}"),
    "an unknown model": (CLEAN + "  model: {name: resnet-18}\n", "did you mean resnet18"),
    "a site in capitals": (changed("north", "North"), r"sites\[0\].name: .*lower-case"),
    "backslashes": (changed("scans", r'"C:\scans"'), "single quotes"),
    "a Python tag": (changed("10", "!!python/object/apply:os.getcwd []"), "line 9"),
    "a wrong tag": (changed("10", "!!bool perhaps"), "not valid YAML"),
    "empty": ("", "holds no experiment"),
    "schedule": ("kind: FederatedSchedule", "but a schedule, which needs a cluster"),
    "two experiments": (f"{CLEAN}---\n{CLEAN}", "2 experiments"),
    "too large": (CLEAN + "#" * MAX_BYTES, "limit of 1 MiB"),
    "an alias bomb": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "aliases",
    ),
    "an alias of itself": ("a: &a [*a]", "aliases"),
    "deep nesting": ("a: " + "[" * 500_000, "deep|depth"),
    "deep lists": ("- " * 200_000, "more than 100 deep"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_anything_ambiguous_is_refused_with_its_place_and_cause(load, form):
    content, message = REFUSED[form]
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_spec_just_below_the_limit_loads(load):
    assert load(CLEAN + "#" * (MAX_BYTES - len(CLEAN.encode()))).metadata.name == "amd"


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_examples_read_as_kubectl_would_read_them(example):
    experiments = [each for each in yaml.safe_load_all(example.read_bytes()) if each["kind"] == "FederatedExperiment"]
    if not experiments:
        pytest.skip("it holds no experiment")
    spec = load_experiment(example).spec
    assert spec.task == type(spec).model_validate(experiments[0]["spec"]).task
    assert spec.training == type(spec).model_validate(experiments[0]["spec"]).training


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("{}[]:,-?&*!|>'\"#~ \t\nn1<", max_size=4))
def test_a_slip_of_the_keyboard_never_crashes(load, place, removed, typed):
    try:
        assert load(CLEAN[:place] + typed + CLEAN[place + removed :]).spec.sites
    except InputError as error:
        assert "spec.yaml" in str(error)
