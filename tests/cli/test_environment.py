"""The commands in a poor environment."""

import os
import subprocess
import sys

from tests.support.commands import command, folder_site
from tests.support.disks import small_disk

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def started(*arguments, **options):
    program = [sys.executable, "-c", "from fedwright.cli.main import main; main()", *arguments]
    return subprocess.run(program, capture_output=True, encoding="utf-8", check=False, **options)


def test_an_ascii_locale_changes_nothing(tmp_path):
    folder_site(tmp_path, "Zürich", classes=["normal", "Ödem"])
    assert started("init", "Zürich", "--out", "é.yaml", cwd=tmp_path, env=os.environ | ASCII).returncode == 0
    done = started("check", "é.yaml", cwd=tmp_path, env=os.environ | ASCII)
    assert (done.returncode, done.stderr) == (0, "") and "Ödem" in done.stdout


def test_init_leaves_no_file_on_a_full_disk(tmp_path):
    folder_site(tmp_path, "site")
    with small_disk(tmp_path / "disk") as disk:
        disk.fill()
        assert "No space" in command("init", tmp_path / "site", "--out", disk.path / "spec.yaml", status=2).stderr
        assert [file.name for file in disk.path.iterdir()] == ["filler"]


def test_help_has_plain_brackets():
    text = command("run", "--help").stdout
    assert " [required]" in text and "\\" not in text
