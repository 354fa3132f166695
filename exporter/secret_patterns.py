"""Patterns for the ways in which programs print a secret. Each must run in linear time; see `masking.py`."""

import re

_KINDS_OF_KEY = (
    "api access account app auth client private secret fernet license master signing subscription encryption"
)
_WORDS = (
    *("password", "passwd", "passphrase", "passcode", "pwd", "psw", "dbpass", "sshpass", "storepass", "keypass"),
    *("secret", "token(?<!invalidtoken)(?<!expiredtoken)", "credentials?", "signature", "cookie"),
    *("jsessionid", "phpsessid", r"auth\.user\.info", r"account\.key\.[\w.-]{1,100}\.net"),
    *(f"{word}(?<![a-z]{word})" for word in ("pass", "pw", "pat", "sig", "jwt", "hmac")),
    *(f"{kind}[_.-]?key" for kind in _KINDS_OF_KEY.split()),
)
# For speed: `re` skips an alternative quickly only if its first letter is matched case-sensitively.
_WORD = "(?-i:{})".format("|".join(f"[{word[0]}{word[0].upper()}](?i:{word[1:]})" for word in _WORDS))
_ABOUT_IT = r"(?:file|path|name|count|type|url|uri|endpoint|expiry)\b"
_NAME = rf"{_WORD}(?:[_-](?!{_ABOUT_IT})\w{{1,30}}+|string|value|hash|\d)?"
# Matches a variable such as STRIPE_KEY, but not one such as SORT_KEY.
_VARIABLE = (
    r"(?-i:\b(?!\w{0,40}(?:PRIMARY|FOREIGN|UNIQUE|SORT|DIST|PARTITION|DATE|ROW|CACHE|S3|BUCKET|OBJECT|FILE|PUBLIC)_KEY)"
    r"[A-Z][A-Z0-9_]{0,40}_(?:KEY|AUTH))"
)
_QUOTE = r"""(?:\\{0,3}["'])"""
_QUOTED = (
    r"""[bE]?"(?:[^"\\\n]|\\.)*+"?|[bE]?'(?:[^'\\\n]|\\.|'')*+'?"""
    r"""|\\"(?:(?!\\").)*+(?:\\")?|\\'(?:(?!\\').)*+(?:\\')?|\$\$(?:(?!\$\$).)*+(?:\$\$)?"""
)
# A list, a dictionary, ODBC's braces, or a call such as SecretStr('…').
_BRACKETED = r"(?:\[[^\]\n]*+\]?|\{(?:[^}\n]|\}\})*+\}?|[\w.]{1,40}+\([^)\n]*+\)?)[^\s,;)\]}]*+"
_VALUE = rf"{_QUOTED}|{_BRACKETED}|\S++"
# Values that are not secrets: MySQL's "using password: YES", dbt's "PASS=3", the shell's PWD, a type annotation, and
# text that is already masked.
_NO_SECRET = (
    r"(?-i:(?:None|null|YES|NO)\b|(?<=\bPASS=)\d{1,6} WARN=|(?<=\bPWD=)/|(?<=OLDPWD=)/"
    r"|(?<=: )str(?:[,)]| [=|])|\*\*\*(?:;|&quot;))"
)
_HEX = r"(?:0x)?[0-9a-f]{20,}+\b"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_IS = rf"{_QUOTE}?\]?[ \t]{{0,20}}(?:=>|:=|[=:])[ \t]{{0,8}}"
_NEXT_FIELD = rf"{_QUOTE}?,?(?:\s|\\n){{0,80}}+{_QUOTE}?"
# What separates an option from its value, in a shell command or in a Python list of arguments.
_THEN = rf"(?:{_QUOTE},\s{{0,40}}+|[ =]{{1,8}}+)"
_ARGUMENT = rf"""{_QUOTED}|(?:[^\s'"]|['"](?![,\]\s]|$))++"""


def _after(label: str, value: str) -> re.Pattern[str]:
    return re.compile(f"({label})(?:{value})", re.IGNORECASE)


# In each pattern, group 1 is the label, which stays. The rest of the match is the secret.
LABELLED = (
    _after(
        rf"(?:authorization|x-auth)(?:{_IS}|{_QUOTE}, ?)b?{_QUOTE}?(?:[a-z][a-z-]{{2,19}} )?|\bbearer ",
        r"""[^\s"'\\]++(?:(?<==)"[^"\s]++")?""",
    ),
    _after(r"\b(?:set-)?cookie: ", r"""[^\n"']++"""),
    _after(r"<Cookie [^\s=]{1,80}+=|\bCookie\([^()\n]{0,120}?value=", rf"{_QUOTED}|\S++"),
    # In a connection string only a semicolon ends a value.
    _after(r"; ?(?:password|pwd)=", r"""(?![{"'])[^;\n]{1,200}+(?=;)"""),
    _after(r"jdbc:oracle:\w{1,8}:\w{1,40}/", r"[^\s@]{1,100}+(?=@)"),
    _after(r"\w:", r"[^\s:@]{1,100}+(?=@(?:tcp|unix)\()"),
    _after(r":(?:5432|5439|6432):[\w*-]{1,63}+:[\w*-]{1,63}+:", r"\S++"),  # A line of .pgpass.
    # A connection string that is URL-encoded, as in SQLAlchemy's `odbc_connect`.
    _after(r"(?:password|pwd|secret|token|key|sig)%3D", r"""%7B(?:(?!%7D)\S)*+|(?:(?!%3B|%26)[^\s&"'])++"""),
    _after(r"%3A%2F%2F[\w.-]{0,60}+%3A", r"(?:(?!%40)\S){1,200}+(?=%40)"),
    # YAML needs no quotes around several words, or several lines.
    _after(rf"{_NAME}: [|>][+-]?\r?\n(?P<indent>[ \t]{{1,40}}+)", r".*+(?:\n(?P=indent).*+)*+"),
    _after(r"(?m:^)[ \t-]{0,40}+[\w.-]{0,40}pass(?:word|phrase): ", rf"""(?!{_NO_SECRET}|["'|>])[^\r\n]++"""),
    # {'name': 'DB_PASSWORD', 'value': …}, also as YAML, as keyword arguments and as Hadoop's XML.
    _after(rf"{_NAME}{_NEXT_FIELD}(?:parameter)?value{_IS}", _VALUE),
    _after(rf"value{_IS}", rf"(?>{_QUOTED})(?={_NEXT_FIELD}(?:name|key){_IS}{_QUOTE}[\w.-]{{0,40}}{_NAME}{_QUOTE})"),
    _after(
        rf"""(?:<[\w:.-]{{0,40}}{_NAME}(?: [^<>]{{0,200}}+)?>|{_NAME}(?:">|</name>\s{{0,80}}+<value>))\s{{0,80}}+""",
        r"<!\[CDATA\[(?:(?!\]\]>).)*+(?:\]\]>)?|[^<\n]++(?=\s{0,80}+<|$)",
    ),
    _after(rf"{_NAME}(?:&quot;|&#3[49];): ?(?:&quot;|&#3[49];)", r"(?:(?!&quot;|&#3[49];).)++"),
    _after(rf"{_NAME}(?:: (?:str|bytes) = |{_QUOTE}:\r?\n[ \t]{{0,40}}+)", _QUOTED),
    _after(rf"(?:{_NAME}|{_VARIABLE}){_IS}", rf"(?!{_NO_SECRET}|[ \t]|(?<=: )[|>][+-]?\r?\n)(?:{_VALUE})"),
    _after(rf"(?:password|secret|credential|cookie)s{_IS}|\btokens{_IS}", rf"(?=[\[{{]){_BRACKETED}"),
    _after(rf"\bauth{_QUOTE}: ?", _QUOTED),
    _after(rf"--(?:\w{{1,20}}-){{0,3}}{_NAME}{_THEN}", _VALUE),
    # In SQL, only a space separates the label from the quoted secret. Errors of parsers ("unexpected token 'x'") and of
    # Kubernetes ("secret 'x' not found") look alike, and are left alone.
    _after(rf"(?<!expected ){_NAME}(?:\s{{1,20}}+|\()", rf"(?>{_QUOTED})(?! not found)"),
    _after(r"\bidentified (?:with \w{1,40} )?by (?!password )", _VALUE),
    _after(rf"\({_QUOTE}[\w.-]{{0,60}}{_NAME}{_QUOTE}, ?", _QUOTED),
    _after(r"\blogin \S{1,80}+ password |\s-(?:store|key)pass ", r"(?!is\b|for\b|was\b)\S++"),
    # A hex key or UUID looks like any hash or id, so it is masked only next to a word such as "token".
    _after(
        rf"(?:{_NAME}|\b(?:api|access|secret|private|license|bad|invalid|wrong) key)"
        r"(?:\W{1,4}(?:is|was|provided|given|used|value)){0,2}\W{1,4}",
        f"{_HEX}|{_UUID}",
    ),
    _after(rf"\bkey{_IS}{_QUOTE}?", r"[0-9a-f]{32,}+\b(?![./-]\w)"),
    _after(rf"(?:auth=?|\blogin)\((?:{_QUOTE}[^'\"\n]{{0,80}}+{_QUOTE}|\w{{1,40}}+), ?", _QUOTED),
    _after(r"[?&](?:key|auth|code|appid)=", r"""[^\s&"')]++"""),
    _after(r"\becho (?:-n )?", rf"(?>{_QUOTED}|\S{{1,200}}+)(?= ?\|[^|\n]{{0,200}}--password-stdin)"),
    _after(r"https?://", r"[\w.%~-]{20,}+(?=(?::\*\*\*)?@)"),
    # A webhook's path is its password, and `requests` prints the path without the host.
    _after(r"hooks\.slack\.com/\w{1,12}/", r"[\w/]++"),
    _after(r"/(?:services|workflows|triggers)/", r"(?-i:[TE][A-Z0-9]{1,15}/[A-Z0-9]{2,20}/)[\w/]++"),
    _after(r"/api/webhooks/\d{1,25}/|/IncomingWebhook/", r"[\w/-]++"),
    _after(r"/hooks/", r"[a-z0-9]{26}\b"),
    _after(r"/bot", r"\d{5,15}:[\w-]{30,}+"),
)

# A one-letter option means a password only to some programs.
PASSWORD_OPTIONS = [
    (re.compile(rf"\b(?:{programs})\b(?:\\\n|.)*+"), re.compile(rf"""((?<![^\s'"]){option})(?:{_ARGUMENT})"""))
    for programs, option in (
        (r"(?:mysql|mariadb)[a-z]{0,10}", "-p"),
        (r"sshpass|mongo[a-z]{0,10}|beeline|(?:docker|podman|az|oc|registry)\W{1,4}login", f"-p{_THEN}?"),
        (r"sqlcmd|bcp", f"-P{_THEN}?"),
        (r"redis-cli", f"-a{_THEN}"),
        (r"curl", rf"""(?:-[a-zA-Z]{{0,5}}[uU]|--(?:proxy-)?user){_THEN}?{_QUOTE}?[^\s:'"]{{0,100}}+:"""),
        (r"curl", f"(?:-b|--cookie){_THEN}"),
        (r"lftp|smbclient", rf"-[uU]{_THEN}?{_QUOTE}?[^\s,%]{{1,100}}+[,%]"),
        (r"zip|unzip", f"-P{_THEN}"),
        (r"ldap[a-z]{3,10}", f"-w{_THEN}"),
        (r"openssl", f"-[kK]{_THEN}"),
        (r"sqlplus|sqlldr|expdp|impdp", r"(?:userid=)?\w{1,40}+/(?=[^\s@]{1,100}+@)"),
    )
]
VENDOR_PREFIXES = re.compile(
    r"\b(?:(?:xox[a-z]|xapp|glpat)-[\w-]{10,}+|(?:gh[pousr]|github_pat|glsa|syt|[sr]k_live)_\w{16,}+"
    r"|A[KS]IA[A-Z0-9]{16}\b|(?:eyJ|ya29\.|SG\.|hvs\.)[\w.-]{40,}+|(?:AIza|sk-|pypi-AgE)[\w-]{30,}+"
    r"|(?:dapi|shpat_)[0-9a-f]{32}\b)"
)
