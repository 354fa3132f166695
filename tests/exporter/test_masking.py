import pytest

from exporter.masking import mask_secrets

BEGIN_KEY = "-----BEGIN PRIVATE KEY-----"
KEY_BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("at postgresql://u:s3cret@h/d now", "at postgresql://u:***@h/d now"),
        ("redis://:p@ss/w:rd@h:6379/0", "redis://:***@h:6379/0"),
        ("mssql://u@server:s3cret@h", "mssql://u@server:***@h"),
        ("host=h password=s3cret port=1", "host=h password=*** port=1"),
        ("PGPASSWORD='two words' psql", "PGPASSWORD=*** psql"),
        ("AWS_SECRET_ACCESS_KEY=a/b+c", "AWS_SECRET_ACCESS_KEY=***"),
        ('{"user": "u", "apiKey": "a \\" b", "n": 1}', '{"user": "u", "apiKey": ***, "n": 1}'),
        ("{'client_secret': b's3cret'}", "{'client_secret': ***}"),
        (r'"{\"password\": \"a b\", \"n\": 1}"', r'"{\"password\": ***, \"n\": 1}"'),
        ("GET /x?access_token=abc failed", "GET /x?access_token=*** failed"),
        ("mysql --password s3cret -h db", "mysql --password *** -h db"),
        ("['tool', '--api-token', 's3cret']", "['tool', '--api-token', ***]"),
        ("{'Authorization': 'Basic dTpw'}", "{'Authorization': 'Basic ***'}"),
        ("sent Bearer a.b-c to it", "sent Bearer *** to it"),
        ("xoxb-1234567890-abcdef is invalid", "*** is invalid"),
        ("https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/***"),
        (
            f"a -----BEGIN RSA PRIVATE KEY-----\n{KEY_BODY}\nab==\n-----END RSA PRIVATE KEY----- b",
            "a *** (a private key) b",
        ),
        (f"-----BEGIN PRIVATE KEY-----\\n{KEY_BODY}\nValueError: cut", "*** (a private key)\nValueError: cut"),
    ],
)
def test_secrets_are_masked(text, masked):
    assert mask_secrets(text, ()) == masked


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'currency'",
        "TokenExpiredError: log in again",
        'FATAL: password authentication failed for user "etl"',
        "http://host:8080/path",
        "bypass=true, run scheduled__2026-01-05T03:00:00+00:00",
    ],
)
def test_other_text_is_kept(text):
    assert mask_secrets(text, ()) == text


def test_our_own_secrets_are_masked_in_any_place():
    secrets = {"hook-1234", "postgresql://u:p%40ssw0rd@h/d", "password", "x"}
    assert mask_secrets("x hook-1234 p@ssw0rd password=other", secrets) == "x *** *** ***=***"


# A quadratic pattern would need hours for a megabyte, and run into the test's timeout.
@pytest.mark.parametrize(
    "piece",
    [
        *("://a:", "://", "password", "token=", 'pwd="', 'pwd=\\"', "token_", "a", " ", "bearer", "--a-", "eyJ-"),
        *("xoxb-", "authorization:", "/bot1", BEGIN_KEY, BEGIN_KEY + " " * 500_000),
    ],
    ids=lambda piece: piece[:30],
)
def test_a_hostile_megabyte_is_masked_too(piece):
    text = piece * (1_000_000 // len(piece)) + "\n. password=s3cret"
    assert "s3cret" not in mask_secrets(text, {"a" * 40 + "b"})
