"""Faults that the user can fix. Their message is one line, names the cause and holds no secret."""

from exporter.masking import mask_secrets


class OncallError(Exception):
    """Shown without a traceback."""


class ConfigError(OncallError):
    """A config or rota file, an environment variable or an argument is wrong."""


class SourceError(OncallError):
    """Something we read from did not give a usable answer."""


def first_line(error: object) -> str:
    """Another library's error, fit to be part of one of ours."""
    lines = mask_secrets(str(error)).strip().splitlines()
    return " ".join(lines[0].split())[:300] if lines else type(error).__name__
