"""Decides whether two error messages are the same error, although their ids and numbers differ.

A fingerprint compares the errors of one task. A signature compares the errors of different DAGs.
"""

import hashlib
import re

# What operators say when another program failed: Bash, SSH, subprocess, Docker, a pod, Spark, sys.exit.
_ONLY_AN_EXIT = re.compile(
    r"Bash command failed|SSH operator error: exit status|error running cmd: |returned non-zero exit status"
    r"|Docker container failed|Pod \S+ returned a failure|Pod returned a failure|Pod Launching failed|Cannot execute: "
    r"|SystemExit(?:: |\()-?\d|(?:exit(?:ed)?(?: with)?|return) (?:code|status):? -?\d+\.?$"
    r"|dbt invocation (?:failed|completed)",
    re.IGNORECASE,
)

_EXCEPTION_TYPE = re.compile(r"[A-Za-z_][\w.$]*+(?=:|$)")
# A quote inside a word is an apostrophe. A value that was cut off has no closing quote.
_QUOTED = re.compile(
    r"""(?<!\w)[bu]?(?:'.*?(?:'(?!\w)|$)|".*?(?:"(?!\w)|$)|`.*?(?:[`'](?!\w)|$)|\u2018.*?\u2019|\u201c.*?\u201d)"""
)
_PATH = re.compile(r"(?<![^\s(\[{=,])[^\s(\[{=,/\\]*+[/\\][^\s,)\]}]*+")
_FILE_NAME = re.compile(
    r"(?<![\w.-])[\w.-]+\.(?:csv|tsv|jsonl?|xml|ya?ml|txt|log|sql|py|sh|parquet|avro|orc|xlsx?|zip|gz|tar|tmp)\b"
)
_TIME = re.compile(
    r"(?:\b[a-z_]+__)?\d{4}-\d\d-\d\d[T ]\d\d(?:[:.+]\d++)++Z?(?:_\w{8}\b)?"
    r"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d+"
)
# A random id can happen to have no digit. It is then known by the word before it, or by being hexadecimal.
_LABELLED_ID = re.compile(
    r"((?:\b(?:pod|job|run|batch|container)|(?<![a-z])id|(?-i:Id|ID))(?:[ :=(]| is )++)[a-z0-9]++[_-][\w-]++"
    r"|((?:(?<![a-z])id|(?-i:Id|ID))[:=] ?)\w++"
    r"|\b[a-f]{7,}\b",
    re.IGNORECASE,
)
_WORD_WITH_DIGIT = re.compile(r"(?<![\w.+-])(?=[\w.+-]*\d)[\w.+=-]++")
_UNIT = re.compile(r"# ?(?:[KMGT]i?B|bytes?|ms|(?:milli)?seconds?|minutes?|hours?|days?)\b", re.IGNORECASE)
_PLURAL = re.compile(r"(# [a-z]+?)s\b")
_RUN_OF_VALUES = re.compile(r"#(?:[^\w#]*+#)++")
# A missing file and a server that is down are two faults, though some tools tell them apart only by this number.
_HTTP_STATUS = re.compile(r"\b(?:HTTP(?: error)?|returned error|status(?:[ _]code)?)[:= ]++([45]\d\d)\b", re.IGNORECASE)

# The rest finds the name of something that DAGs can share. Each pattern has the name as its only group.
_IN_QUOTES = r"""\\?['"`][^\s'"`]{1,200}['"`]"""
# A dot, dash, underscore or digit tells a name from the next word of the sentence.
_NOT_A_WORD = r"(?:[a-z][a-z]*+(?:[._:-]\w|\d)[\w.:@-]*+|\d{1,3}(?:\.\d{1,3}){3}(?::\d++)?)"
_RESOURCE = (
    r"(?:host(?: ?name)?|server|broker|endpoint|table|relation|view|schema|database|dataset|warehouse|catalog"
    r"|bucket|topic|account|user|role|conn_id|connection|secret|module named"
    # Snowflake's objects and Airflow's Variables, but not Python's objects and variables.
    r"|(?-i:Object|Variable))"
)
_SHARED_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![\w.-]){_RESOURCE}(?: at| on| to)?(?:[:=] ?| )({_IN_QUOTES}|{_NOT_A_WORD})",
        rf"\b(?:connect(?:ing)? to|reach|resolve|lookup) ({_IN_QUOTES}|{_NOT_A_WORD})",
        r"\bconnect to \w++ at ([\w.-]++:\d++)",
        # A plain word is a name only where the sentence leaves no doubt.
        r"\b(?:server at|to host|connect to) ([\w.-]++),? port\b",
        r"\b(?:resolve host(?:name)?:?|no such table:|denied for (?:table|relation|view|schema|database)) (\w++)",
        r"\bthe (?:table|bucket) (?!name|that|which)(\w++) (?:is|was|does|has)\b",
        r"\b(?:for url|endpoint url):? ['\"]?(\w++://[^\s/]++)",
        r"\b((?:s3a?|gs|abfss?|wasbs?|hdfs)://[^\s/]++)",
        r"(?<![\w.-])([\w.-]++@[\w.-]++): Permission denied",
        # Each task has a temporary folder of its own.
        r"(?:\[Errno \d++\] [\w -]++|FileNotFoundException|does not exist): '?(/(?!tmp/)[^\s']++)",
        r"(?<![\w/.])(/(?!tmp/)[^\s':]++)'?: (?:No such file|Permission denied|No space left)",
    )
]
_PORT = re.compile(r"\bport[ =]\d++")
_UUID = r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
# One digit after a name, as in db1 and db2, tells two things apart.
_ID_OR_NUMBER = re.compile(
    rf"{_UUID}|(?<=/tmp/)[\w-]+|(?<![a-z0-9])(?:\d|(?=[a-z0-9]{{6}})[a-z]+\d[a-z]*\d)[a-z0-9]*(?:[.,]\d+)*",
    re.IGNORECASE,
)


def is_only_an_exit(line: str) -> bool:
    """Whether the line says only that another program failed, and not why."""
    return bool(_ONLY_AN_EXIT.search(line))


def fingerprint_of(error: str) -> str:
    """Returns a short hash that is equal for errors that differ only in numbers, ids, paths or quoted values.

    A status after a label such as "HTTP" or "status code" is kept, so "HTTP 404" and "HTTP 503" get different hashes.
    """
    kept = " ".join([without_values(error), *_HTTP_STATUS.findall(error)])
    return hashlib.sha256(kept.encode(errors="replace")).hexdigest()[:12]


def without_values(error: str) -> str:
    """Returns the error with "#" for each number, id, path and quoted value. A list of values becomes one "#"."""
    error = " ".join(error.split())
    named = _EXCEPTION_TYPE.match(error)
    exception_type = named[0] if named and re.search(r"[A-Z][a-z]+\w*$", named[0]) else ""
    message = error.removeprefix(exception_type)
    for value in (_QUOTED, _TIME, _PATH, _FILE_NAME):
        message = value.sub("#", message)
    message = _LABELLED_ID.sub(r"\1\2#", message)
    message = _UNIT.sub("#", _WORD_WITH_DIGIT.sub("#", message))
    message = _PLURAL.sub(r"\1", _RUN_OF_VALUES.sub("#", message))
    return " ".join([exception_type, *re.findall(r"\w+|#", message)])


def signature_of(error: str) -> str | None:
    """Returns the error without its ids and numbers, for comparing errors across DAGs.

    Returns None unless the error names something that DAGs can share, such as a host or a table. That name is kept
    whole.
    """
    # Such a line may quote a command, whose hosts and tables are not what failed.
    if is_only_an_exit(error):
        return None
    names = [match.span(1) for pattern in _SHARED_NAMES for match in pattern.finditer(error)]
    if not names:
        return None
    names += [port.span() for port in _PORT.finditer(error)]
    parts, position = [], 0
    for start, end in sorted(names):
        if end > position:
            parts += [_ID_OR_NUMBER.sub("#", _TIME.sub("#", error[position:start])), error[max(start, position) : end]]
            position = end
    parts.append(_ID_OR_NUMBER.sub("#", _TIME.sub("#", error[position:])))
    return " ".join("".join(parts).split())
