"""Takes secrets out of text that others wrote: for the chat, our log and our error messages.

A secret is known by its label, its place, its vendor's prefix, its randomness, or because it is one of ours.
The text can be hostile, so every pattern is linear: a repetition is either short or never gives back what it took.
"""

import json
import re
from collections.abc import Iterable
from functools import partial
from urllib.parse import quote, quote_plus, unquote

from exporter.random_tokens import replace_random_tokens

MASK = "***"
# Masking anything shorter would shred the text, and give the secret away by its gaps.
SHORTEST_SECRET = 4
# So would masking these wherever they stand: everybody can read "/opt/***/dags".
STOCK_PASSWORDS = frozenset(
    """
    admin airflow data default grafana mysql oncall password postgres postgresql python reader redis root secret
    test token user viewer warehouse
    """.split()  # noqa: SIM905
)

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{40,}+)*+)",
    re.DOTALL,
)
_URL_AFTER_USER = re.compile(r"(://[^\s:/]*+:)(\S*+)")

_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|(?<![a-z])(?:pass|sig)|secret|token|credentials?|signature|cookie"
    r"|(?:api|access|account|app|auth|private|secret|fernet|license|master|signing|subscription|encryption)[_.-]?key)"
    r"(?:[_-](?!(?:file|path|name|count|type)\b)\w{1,30}+)?"
)
_QUOTE = r"""(?:\\{0,3}["'])"""
_QUOTED = (
    r"""[bE]?"(?:[^"\\\n]|\\.)*+"?|[bE]?'(?:[^'\\\n]|\\.|'')*+'?"""
    r"""|\\"(?:(?!\\").)*+(?:\\")?|\\'(?:(?!\\').)*+(?:\\')?|\$\$(?:(?!\$\$).)*+(?:\$\$)?"""
)
_VALUE = rf"{_QUOTED}|\S++"
# MySQL's "using password: YES", and the count of dbt's summary.
_NO_SECRET = r"(?-i:(?:None|null|YES|NO)\b|(?<=\bPASS=)\d{1,6} WARN=)"
_IS = rf"{_QUOTE}?\]?[ \t]{{0,20}}(?:=>|:=|[=:])[ \t]{{0,8}}"
_NEXT_FIELD = rf"{_QUOTE}?,?(?:\s|\\n){{0,80}}+{_QUOTE}?"
# Between an option and its value, in a shell's line or in Python's list.
_THEN = rf"(?:{_QUOTE},\s{{0,40}}+|[ =]{{1,8}}+)"
_ARGUMENT = rf"""{_QUOTED}|(?:[^\s'"]|['"](?![,\]\s]|$))++"""


def _after(label: str, value: str) -> re.Pattern[str]:
    return re.compile(f"({label})(?:{value})", re.IGNORECASE)


# Group 1 of each stays, and the rest of the match is the secret.
_LABELLED = (
    _after(rf"authorization{_IS}b?{_QUOTE}?(?:[a-z]{{3,10}} )?|\bbearer ", r"""[^\s"'\\]++"""),
    _after(r"\b(?:set-)?cookie: ", r"""[^\n"']++"""),
    # {'name': 'DB_PASSWORD', 'value': …}, also as YAML, as keyword arguments and as Hadoop's XML.
    _after(rf"{_NAME}{_NEXT_FIELD}(?:parameter)?value{_IS}", _VALUE),
    _after(rf"value{_IS}", rf"(?>{_QUOTED})(?={_NEXT_FIELD}(?:name|key){_IS}{_QUOTE}[\w.-]{{0,40}}{_NAME}{_QUOTE})"),
    _after(rf"<{_NAME}>|{_NAME}</name>\s{{0,80}}+<value>", r"[^<\n]++"),
    _after(rf"{_NAME}{_IS}", rf"(?!{_NO_SECRET}|[ \t])(?:{_VALUE})"),
    _after(rf"--(?:\w{{1,20}}-){{0,3}}{_NAME}{_THEN}", _VALUE),
    # SQL puts only a space between the two. Parsers and Kubernetes use the same words for what is no secret.
    _after(rf"(?<!expected ){_NAME}(?:\s{{1,20}}+|\()", rf"(?>{_QUOTED})(?! not found)"),
    _after(r"\bidentified (?:with \w{1,40} )?by (?!password )", _VALUE),
    _after(rf"\({_QUOTE}[\w.-]{{0,60}}{_NAME}{_QUOTE}, ?", _QUOTED),
    _after(rf"auth(?:=\(|\()(?:{_QUOTE}[^'\"\n]{{0,80}}+{_QUOTE}|\w{{1,40}}+), ?", _QUOTED),
    _after(r"[?&](?:key|auth|code)=", r"""[^\s&"')]++"""),
    _after(r"https?://", r"[\w.%~-]{20,}+(?=(?::\*\*\*)?@)"),
    # A webhook's path is its password, and `requests` prints the path without the host.
    _after(r"hooks\.slack\.com/\w{1,12}/", r"[\w/]++"),
    _after(r"/(?:services|workflows|triggers)/", r"(?-i:[TE][A-Z0-9]{1,15}/[A-Z0-9]{2,20}/)[\w/]++"),
    _after(r"/api/webhooks/\d{1,25}/|/IncomingWebhook/", r"[\w/-]++"),
    _after(r"/hooks/", r"[a-z0-9]{26}\b"),
    _after(r"/bot", r"\d{5,15}:[\w-]{30,}+"),
)

# A one-letter option means a password only to some programs.
_PASSWORD_OPTIONS = [
    (re.compile(rf"\b(?:{programs})\b(?:\\\n|.)*+"), re.compile(rf"""((?<![^\s'"]){option})(?:{_ARGUMENT})"""))
    for programs, option in (
        (r"(?:mysql|mariadb)[a-z]{0,10}", "-p"),
        (r"sshpass|mongo[a-z]{0,10}|beeline|(?:docker|podman|az|oc|registry)\W{1,4}login", f"-p{_THEN}?"),
        (r"sqlcmd|bcp", f"-P{_THEN}?"),
        (r"redis-cli", f"-a{_THEN}"),
        (r"curl", rf"""(?:-[a-zA-Z]{{0,5}}[uU]|--(?:proxy-)?user){_THEN}?{_QUOTE}?[^\s:'"]{{0,100}}+:"""),
        (r"sqlplus|sqlldr|expdp|impdp", r"(?:userid=)?\w{1,40}+/(?=[^\s@]{1,100}+@)"),
    )
]
_VENDOR_PREFIXES = re.compile(
    r"\b(?:(?:xox[a-z]|xapp|glpat)-[\w-]{10,}+|(?:gh[pousr]|github_pat|glsa|syt|[sr]k_live)_\w{16,}+"
    r"|A[KS]IA[A-Z0-9]{16}\b|(?:eyJ|ya29\.|SG\.|hvs\.)[\w.-]{40,}+|(?:AIza|sk-|pypi-AgE)[\w-]{30,}+"
    r"|(?:dapi|shpat_)[0-9a-f]{32}\b)"
)
_ABOUT_A_LOGIN = re.compile(
    r"""(?:pass|pwd|secret|token|login|log in|auth|credential).*|(?<!\[)['"]$|\w:$""", re.IGNORECASE
)
_NAMES_SOMETHING = re.compile(
    r"""(?:user|name|role|database|db|schema|host|owner)['"]?[ =:]{1,3}['"]?$""", re.IGNORECASE
)


def mask_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """`secrets` are our own. The password of one that is a URL is masked on its own too."""
    spellings = _spellings(secrets)
    stock = {spelling for spelling in spellings if spelling.lower() in STOCK_PASSWORDS}
    # First, because a pattern could take a part of one, and leave the rest unrecognised.
    for secret in sorted(spellings - stock, key=len, reverse=True):
        if not secret.isalpha():
            text = text.replace(secret, MASK)
    text = _PRIVATE_KEY.sub(f"{MASK} (a private key)", text)
    text = _URL_AFTER_USER.sub(_without_password, text)
    for labelled in _LABELLED:
        text = labelled.sub(rf"\1{MASK}", text)
    for command, option in _PASSWORD_OPTIONS:
        text = command.sub(partial(_without_option, option), text)
    text = replace_random_tokens(_VENDOR_PREFIXES.sub(MASK, text), MASK)
    # Words come last, because one such as "pass" would hide the labels from the patterns.
    for secret in sorted(spellings - stock, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for word in stock:
        text = re.sub(rf"(?<![\w/.-]){word}(?![\w/=-]|\.\w)", _unless_in_prose, text)
    return text


def _without_password(match: re.Match[str]) -> str:
    # Up to the last "@", because passwords contain them.
    _, at, host = match[2].rpartition("@")
    return f"{match[1]}{MASK}@{host}" if at else match[0]


def _without_option(option: re.Pattern[str], command: re.Match[str]) -> str:
    return option.sub(rf"\1{MASK}", command[0])


def _unless_in_prose(word: re.Match[str]) -> str:
    before = word.string[max(0, word.start() - 40) : word.start()].rpartition("\n")[2]
    is_url_user = word.string.startswith(f":{MASK}", word.end())
    could_be_password = _ABOUT_A_LOGIN.search(before) and not _NAMES_SOMETHING.search(before) and not is_url_user
    return MASK if could_be_password else word[0]


def _spellings(secrets: Iterable[str]) -> set[str]:
    found = set()
    for secret in secrets:
        url = _URL_AFTER_USER.search(secret)
        password = url[2].rpartition("@")[0] if url else ""
        for plain in (secret, password, unquote(password)):
            encoded = plain.encode(errors="replace")
            found |= {plain, quote(encoded, safe=""), quote_plus(encoded), json.dumps(plain)[1:-1], repr(plain)[1:-1]}
    return {spelling for spelling in found if len(spelling) >= SHORTEST_SECRET}
