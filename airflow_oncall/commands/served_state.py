"""Helpers for commands such as `ack` and `silence`, which read or change the state database of a running `serve`."""

import getpass
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from airflow_oncall.config import Config, load_config
from airflow_oncall.logs import set_up_logging
from airflow_oncall.wiring import open_store
from alerting.review.attendance import ABSENT_AFTER, read_attendance
from alerting.store.state import State
from exporter.errors import ConfigError
from exporter.words import duration

LONGEST_NAME = 100

By = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who you are. Default: your login name.")]


def settings_from(path: Path | None) -> Config:
    settings = load_config(path)
    # Do not log errors of the state database: they are also raised, and would be shown twice.
    set_up_logging(settings, logging.CRITICAL)
    return settings


@contextmanager
def served_state(settings: Config, *, writing: bool = False) -> Iterator[State]:
    """Opens the state database that `serve` uses, and raises ConfigError if `serve` has never used it.

    The database is never created here, because an `ack` written to the wrong database would seem to work.
    """
    with open_store(settings) as store:
        place = "state_url" if settings.state_url else f"state_dir {settings.state_dir.absolute()}"
        with store.reading() as state:
            if state is None or (attendance := read_attendance(state)) is None:
                raise ConfigError(
                    f"no service of this release has used the state in {place}; give this command the config of"
                    " `serve`, and run it in the same folder or container"
                )
            if (absent := state.now - attendance.last) > ABSENT_AFTER:
                warn(
                    f"no service has used the state in {place} for {duration(absent)};"
                    " is `serve` down, or does it use another config?"
                )
            if not writing:
                yield state
                return
        with store.transaction() as state:
            yield state


def warn(text: str) -> None:
    print(f"airflow-oncall: warning: {text}", file=sys.stderr)


def name_of(given: str | None) -> str:
    try:
        name = given if given is not None else os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        raise ConfigError("this user has no login name; say who you are with --by") from None
    return one_line(name, "--by", LONGEST_NAME)


def one_line(text: str, option: str, longest: int) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    if not 0 < len(line) <= longest:
        raise ConfigError(f"{option} is longer than {longest} characters" if line else f"{option} is missing or empty")
    return line
