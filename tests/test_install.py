"""fedwright as users install it, outside the checkout."""

import ast
import re
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.support.specs import ROOT, read_result


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, venv):
    """Returns the package's files, by name."""
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv, "install", "--no-deps", "--no-compile", source)
    package = next(venv.glob("lib/*/site-packages/fedwright"))
    return {file.relative_to(package).as_posix() for file in package.rglob("*") if file.is_file()}


@pytest.mark.slow
def test_a_git_url_installs_every_file_and_the_command(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("install from git: this is not a git checkout")
    committed = call("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT / "operator/fedwright").splitlines()
    assert install(f"git+{ROOT.as_uri()}", tmp_path) == set(committed)
    assert (tmp_path / "bin/fedwright").is_file()


@pytest.mark.slow
def test_the_demo_runs_from_an_installed_package(tmp_path):
    venv, home = tmp_path / "venv", tmp_path / "elsewhere"
    call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # through the source archive
    install(next(tmp_path.glob("*.whl")), venv)
    # The dependencies are borrowed from this environment, which spares installing torch again.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    home.mkdir()
    assert call(venv / "bin/python", "-c", "import fedwright; print(fedwright.__file__)", cwd=home).startswith(
        str(venv)
    )

    printed = call(venv / "bin/fedwright", "demo", cwd=home)

    report = home / "fedwright-demo" / "report.html"
    assert f"Report: {report}" in printed
    assert "synthetic" in printed
    assert "synthetic" in report.read_text().lower()
    assert read_result(report.parent)["runs"][0]["test"]["pooled"]["auc"] > 0.9


def test_every_library_that_the_source_imports_is_declared():
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (needs for extra, needs in project["optional-dependencies"].items() if extra != "dev")
    declared = {plain(need) for needs in (project["dependencies"], *extras) for need in needs}
    # Each comes with a declared package, in a version that it fixes, or is read by the type checker alone.
    declared |= {"botocore", "pydantic-core", "urllib3", "markupsafe", "mypy-boto3-s3", "fedwright"}
    imported = set()
    for file in (ROOT / "operator").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                imported |= {name.split(".")[0] for name in names}
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names
    assert {name for name in libraries if not declared & {plain(p) for p in providers.get(name, [name])}} == set()
