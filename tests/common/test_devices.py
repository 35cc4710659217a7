"""Choosing a device, on cards that this machine lacks. Each is stood in for by what torch does with it."""

import re
import subprocess
import sys
import textwrap

import pytest
import torch

import fedwright
from fedwright.common.devices import NoGpuError, choose_device
from tests.support import specs

V100 = """
import torch
def ones(*shape, device=None, real=torch.ones, **options):
    if str(device).startswith("cuda"):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\\nSearch for it")
    return real(*shape, device=device, **options)
patch(torch, "ones", ones)
patch(torch.cuda, "is_available", lambda: True)
patch(torch.cuda, "device_count", lambda: 1)
patch(torch.cuda, "set_device", lambda device: None)
patch(torch.cuda, "get_device_name", lambda device: "Tesla V100")
patch(torch.cuda, "get_device_capability", lambda device: (7, 0))
"""
OLD_DRIVER = """
import torch, warnings
said = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). Please update it."
patch(torch.cuda, "is_available", lambda: warnings.warn(said) or False)
"""
NO_CARD = "import torch; patch(torch.cuda, 'is_available', lambda: False)"


@pytest.mark.parametrize(
    ("machine", "cause"),
    [(V100, "Tesla V100, of compute capability 7.0 (CUDA error: no kernel image"), (OLD_DRIVER, "is too old")],
    ids=["old card", "old driver"],
)
def test_a_gpu_that_does_not_work_gives_the_cpu_and_a_warning_unless_it_was_demanded(
    machine, cause, monkeypatch, caplog
):
    exec(machine, {"patch": monkeypatch.setattr})
    assert choose_device("cpu") == torch.device("cpu") and not caplog.records
    assert choose_device("auto") == torch.device("cpu")
    [warning] = caplog.messages
    assert cause in warning and "\n" not in warning
    with pytest.raises(NoGpuError, match=re.escape(cause)):
        choose_device("cuda")


def test_a_machine_without_a_gpu_gets_no_warning(monkeypatch, caplog):
    exec(NO_CARD, {"patch": monkeypatch.setattr})
    assert choose_device("auto") == torch.device("cpu") and not caplog.records
    with pytest.raises(NoGpuError, match="--device cpu"):
        choose_device("cuda")


def test_another_word_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(fedwright.InputError, match="auto, cpu or cuda"):
        fedwright.run(specs.write_experiment(tmp_path / "spec.yaml", specs.tiny()), tmp_path / "out", device="cuda:1")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_on_a_gpu_no_operation_goes_to_a_kernel_that_needs_a_compiler(monkeypatch):
    script = V100 + textwrap.dedent("""
        from fedwright.common import devices
        devices._try_kernels = lambda device: None
        assert devices.choose_device("auto").type == "cuda"
        [active] = [line for line in torch._C._dispatch_dump("aten::bmm").splitlines() if line.startswith("CUDA:")]
        assert "_native" not in active, active
    """)
    if not torch.version.cuda:
        pytest.skip("this torch has no CUDA kernels")
    monkeypatch.delenv("TORCH_DISABLE_NATIVE_JIT", raising=False)
    subprocess.run([sys.executable, "-c", "patch = setattr" + script], check=True)


def test_the_image_finds_the_driver_of_gke_and_builds_no_kernels():
    recipe = (specs.ROOT / "images/runtime/Containerfile").read_text()
    settings = dict(re.findall(r"^(?:ENV|\s+) (\w+)=(\S+)", recipe, re.MULTILINE))
    assert "/usr/local/nvidia/lib64" in settings["LD_LIBRARY_PATH"].split(":")
    assert settings["TORCH_DISABLE_NATIVE_JIT"] == "1"


@pytest.mark.slow
def test_run_says_what_to_do_about_an_old_card_and_then_trains_beside_it(tmp_path, monkeypatch):
    in_sites = "import sys\npatch = setattr\nif 'fedwright.site' in sys.orig_argv:" + textwrap.indent(V100, "    ")
    (tmp_path / "sitecustomize.py").write_text(in_sites)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    spec = specs.tiny(sites=specs.synthetic_sites("north"), training={"rounds": 1})
    command = ("run", specs.write_experiment(tmp_path / "spec.yaml", spec), "--out", tmp_path / "out")
    refused = specs.fedwright(*command, "--device", "cuda", status=1).stderr
    assert "Tesla V100" in refused and "--device cpu" in refused and "gpus" not in refused
    said = specs.fedwright(*command).stderr
    assert said.count("warning: site north: using the CPU") == 1 and (tmp_path / "out/model.safetensors").exists()
