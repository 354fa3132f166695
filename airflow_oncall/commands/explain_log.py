import json
from pathlib import Path
from typing import Annotated

import typer

from alerting.tracebacks import log_text
from alerting.tracebacks.logs import read_file
from alerting.tracebacks.trace import Trace
from exporter.errors import ConfigError
from exporter.printable import printable


def explain_log(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="A task's log, or the output of a program that failed.")
    ],
    good: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The log of a run that succeeded. Errors that are also in it are ignored."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with one object for each file.")] = False,
) -> None:
    """Find the reason for a failure in a task's log file. Needs no config."""
    good_log = _read(good) if good else ""
    traces = [(printable(str(file)), log_text.explain_log(_read(file), good_log)) for file in files]
    if as_json:
        print(json.dumps([_as_object(name, trace) for name, trace in traces], indent=2))
    else:
        print("\n\n".join(_as_text(name, trace) for name, trace in traces))


def _read(file: Path) -> str:
    try:
        text = read_file(file)
    except OSError as error:
        raise ConfigError(f"cannot read {printable(str(file))}: {error.strerror}") from error
    # Refuse a file that is largely binary, but not a log with a few bad bytes.
    if text.count("\0") + text.count("\ufffd") > max(len(text) / 4, 8):
        raise ConfigError(f"{printable(str(file))} is not UTF-8 text: unpack it, or save it as UTF-8")
    return text


def _as_object(name: str, trace: Trace | None) -> dict[str, object]:
    if trace is None:
        return {"file": name, "reason": None, "excerpt": [], "fingerprint": None}
    return {"file": name, "reason": trace.headline, "excerpt": trace.excerpt, "fingerprint": trace.fingerprint}


def _as_text(name: str, trace: Trace | None) -> str:
    if trace is None:
        return f"{name}: no failure found"
    excerpt = [f"  | {line}" for line in trace.excerpt]
    return "\n".join([f"{name}: {trace.headline}", *excerpt, f"  fingerprint {trace.fingerprint}"])
