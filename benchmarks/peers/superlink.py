"""Any Flower app on Flower's own runtime: a SuperLink and one SuperNode per site."""

import time

from benchmarks.lab import Failed, Lab

_PORT = 19000
_PROJECT = """\
[project]
name = "lab"
version = "0.1.0"
description = "Names the apps to run"
dependencies = []

[tool.flwr.app]
publisher = "fedwright"

[tool.flwr.app.components]
serverapp = "lab.server:app"
clientapp = "lab.site:app"
"""
_CONNECTION = f'[superlink]\ndefault = "lab"\n[superlink.lab]\naddress = "127.0.0.1:{_PORT}"\ninsecure = true\n'


def run_app(
    lab: Lab, server: str, site: str, server_environment: dict, site_environments: list[dict], seconds: float
) -> dict:
    """Run to the end. `server` and `site` are source code that assigns `app`; each program gets its environment."""
    (lab.folder / "app/lab").mkdir(parents=True)
    files = {"pyproject.toml": _PROJECT, "lab/__init__.py": "", "lab/server.py": server, "lab/site.py": site}
    for name, text in files.items():
        (lab.folder / "app" / name).write_text(text)

    def start(name: str, *command: object, **environment: object):
        home = lab.folder / name
        home.mkdir()
        (home / "config.toml").write_text(_CONNECTION)
        return lab.start(name, *command, FLWR_HOME=home, FLWR_SUPEREXEC_TASK_POLL_INTERVAL=0.1, **environment)

    launched, local = time.monotonic(), ["--insecure", "--host", "127.0.0.1", "--port"]
    no_installs = "--disable-runtime-dependency-installation"
    link = start("superlink", "flower-superlink", *local, _PORT, no_installs, **server_environment)
    memory = lab.watch(link)
    lab.wait_for_port(_PORT)
    for number, environment in enumerate(site_environments, 1):
        options = [*local, _PORT + number, "--superlink", f"127.0.0.1:{_PORT}"]
        start(f"supernode-{number}", "flower-supernode", *options, **environment)
    command = start("command", "flwr", "run", lab.folder / "app", "lab", "--stream")
    lab.finish(command, seconds)
    if command.times("Traceback"):  # the command exits 0 whatever became of the run
        raise Failed("".join(line for _, line in command.lines[-30:]))
    return {"seconds": time.monotonic() - launched, "memory": memory.summary()}
