"""Creates and locks the folder in which the demo keeps its config, database and logs."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from exporter.errors import ConfigError

MARKER = ".airflow-oncall-demo"
_MADE_BY_THE_DEMO = ("warehouse", "logs", "state", "victoria-metrics", "grafana")


@contextmanager
def own_folder(path: Path) -> Iterator[Path]:
    """Locks the demo's output folder for the `with` block, and deletes the data that an earlier demo left in it.

    Raises ConfigError unless the folder is new, empty or an earlier demo's, and no other demo is using it.
    """
    folder = path.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / MARKER).exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} has files that are not the demo's; give a new or empty folder with --output")
        marker = (folder / MARKER).open("w")
    except OSError as error:
        raise ConfigError(f"{folder} cannot be the output folder: {error.strerror}") from None
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"another demo is running in {folder}; stop it, or give another --output") from None
        for name in _MADE_BY_THE_DEMO:
            shutil.rmtree(folder / name, ignore_errors=True)
        yield folder
