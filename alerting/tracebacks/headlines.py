"""What an error's one line can prove: that it is the reason, or that two failures share it."""

import re

# Operators say these when another program failed: Bash, SSH, subprocess, Docker, a pod, Spark, sys.exit.
_ONLY_AN_EXIT = re.compile(
    r"Bash command failed|SSH operator error: exit status|error running cmd: |returned non-zero exit status"
    r"|Docker container failed|Pod \S+ returned a failure|Pod returned a failure|Pod Launching failed|Cannot execute: "
    r"|SystemExit(?:: |\()-?\d|(?:exit(?:ed)?(?: with)?|return) (?:code|status):? -?\d+\.?$"
    r"|dbt invocation (?:failed|completed)",
    re.IGNORECASE,
)
_EXCEPTION_TYPE = re.compile(r"^[\w.$]+(?::\s*|$)")
# These happen in any code, for any reason.
_COMMONPLACE = re.compile(
    r"Airflow(?:Task|Sensor)Timeout|AirflowTaskTerminated|(?-i:SIG[A-Z]{3,4})|OOMKilled|'NoneType' object|by zero"
    r"|out of range|JSONDecodeError|values to unpack|^AssertionError: assert |due to statement timeout",
    re.IGNORECASE,
)
_FILLER_WORDS = frozenset(
    """
    a after an attempts bad check code command connection dag data error errors exceeded exception exceptions
    exit fail failed failure failures false fatal found has in input invalid is job killed max no none not
    occurred of on operation out query read request retries row rows run s second seconds something state status
    sub task taskgroup the time timed timeout unexpected unhandled unknown validation value was went with wrong
    """.split()  # noqa: SIM905
)
_ID_OR_NUMBER = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|(?:\b[a-z_]+__)?\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z]*(?:_\w{8}\b)?"
    r"|(?<=/tmp/)[\w-]+"
    # One digit after a name, as in db1 and db2, tells two things apart.
    r"|(?<![a-z0-9])(?:\d|(?=[a-z0-9]{6})[a-z]+\d[a-z]*\d)[a-z0-9]*(?:[.,]\d+)*",
    re.IGNORECASE,
)


def is_only_an_exit(headline: str) -> bool:
    return bool(_ONLY_AN_EXIT.search(headline))


def signature_of(headline: str) -> str | None:
    if is_only_an_exit(headline) or _COMMONPLACE.search(headline):
        return None
    signature = " ".join(_ID_OR_NUMBER.sub("#", headline).split())
    words = re.findall(r"[^\W\d]+", _EXCEPTION_TYPE.sub("", signature).lower())
    return None if _FILLER_WORDS.issuperset(words) else signature
