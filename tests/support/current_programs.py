"""Unpacks Debian unstable's builds of the monitoring stack: `python -m tests.support.current_programs`.

Stable's are years older than what users run. They come from the mirror that apt is set up with, by way of package
lists of their own, so nothing is installed on the machine.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.environments import FOLDER

PACKAGES = ("victoria-metrics", "prometheus", "promtool", "prometheus-alertmanager", "docker-compose")
HOME = FOLDER / "current"


def _mirror():
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(command, text=True).split()
    if not mirrors:
        raise SystemExit("apt knows no Debian mirror: run `apt-get update` first")
    return mirrors[0]


def _download(folder):
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keyring}] {_mirror()} sid main\n")
    (folder / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    for action in (["update"], ["download", *PACKAGES]):
        subprocess.run([*apt, *action], cwd=folder, check=True)
    return sorted(folder.glob("*.deb"))


def install():
    if (HOME / "installed").exists():
        return
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # As root, apt downloads as a user of its own.
        packages = _download(Path(folder))
        for package in packages:
            subprocess.run(["dpkg-deb", "--extract", package, HOME], check=True)
    (HOME / "installed").write_text("".join(f"{package.name}\n" for package in packages))


if __name__ == "__main__":
    install()
    print((HOME / "installed").read_text(), end="")
