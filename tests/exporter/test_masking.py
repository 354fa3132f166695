import logging
import random
import string

import pytest

from airflow_oncall.config import Config
from airflow_oncall.logs import set_up_logging
from exporter.errors import first_line
from exporter.masking import mask_secrets
from exporter.printable import printable
from tests.support.recordings import FOLDER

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
        ("UID=etl;PWD=a b;Database=shop", "UID=etl;PWD=***;Database=shop"),
        ("password: |\n  a b\nuser: etl", "password: |\n  ***\nuser: etl"),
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
    assert mask_secrets("x hook-1234 p@ssw0rd /p%40ssw0rd password=other", secrets) == "x *** *** /*** password=***"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://airflow:airflow@h/airflow", "postgresql://airflow:***@h/airflow"),
        ("login failed with airflow", "login failed with ***"),
        ("connect('db', 'airflow')", "connect('db', '***')"),
        ("tried airflow:airflow", "tried airflow:***"),
        ('password authentication failed for user "airflow"', None),
        ("/opt/airflow/dags: from airflow import DAG; airflow.exceptions.AirflowException", None),
    ],
)
def test_a_stock_password_is_masked_where_it_could_be_one_and_not_given_away_by_gaps(text, masked):
    assert mask_secrets(text, ["postgresql://airflow:airflow@db/airflow"]) == (masked or text)


# Each holds a secret too short and plain to be caught by its looks.
SPELLINGS = """
Max retries exceeded with url: /services/T0123ABCD/B0123ABCD/plumjam (Caused by
url: /api/webhooks/123456789/plumjam
url: /hooks/plumjamplumjamplumjamplumj
fatal: unable to access 'https://github_pat_11ABC_plumjam@github.com/o/r'
https://plumjam0123456789abcdef:x-oauth-basic@github.com
COPY t FROM 's3://b' ACCESS_KEY_ID 'a' SECRET_ACCESS_KEY 'plumjam'
CREATE ROLE etl WITH PASSWORD 'it''s plumjam'
alter role etl password $$plumjam$$
'ALTER USER "etl" PASSWORD \\'plumjam\\''
CREATE USER etl IDENTIFIED WITH caching_sha2_password BY 'plumjam'
ALTER USER etl IDENTIFIED BY plumjam
SET PASSWORD = PASSWORD('plumjam')
mysqldump -h db -pplumjam shop
mysql -uroot -p'a plumjam' shop
Command '['mysqldump', '-u', 'etl', '-pplumjam']' returned
sshpass -p plumjam ssh host
docker login -u etl -p plumjam
redis-cli -h cache -a plumjam ping
sqlcmd -U sa -P plumjam
sqlplus etl/plumjam@orcl
curl -u user:plumjam https://h
curl -sSu 'user:plumjam' https://h
['curl', '--user', 'user:plumjam']
requests.get(url, auth=("etl", "plumjam"))
403 for url: https://h/v1?q=a&key=plumjam
AIzaSyplumjamplumjamplumjamplumjamplumj
{'name': 'DB_PASSWORD', 'value': 'plumjam'}
{"value": "plumjam", "name": "DB_PASSWORD"}
V1EnvVar(name='API_TOKEN', value='plumjam')
{'ParameterKey': 'DbPassword', 'ParameterValue': 'plumjam'}
<name>fs.s3a.secret.key</name><value>plumjam</value>
<password>plumjam</password>
.option("password", "plumjam")
os.environ["DB_PASSWORD"] = "plumjam"
--conf spark.hadoop.fs.s3a.secret.key=plumjam
tool --aws-secret-access-key plumjam
Cookie: theme=dark; session=plumjam
Driver={ODBC Driver 18};Server=h;UID=etl;PWD={a b;plumjam};Encrypt=yes
Driver={x};Pwd={a}}b plumjam};Encrypt=yes
Server=h;User Id=etl;Password=two plumjam;Encrypt=yes
mssql+pyodbc:///?odbc_connect=DRIVER%3Dx%3BUID%3Detl%3BPWD%3Dplumjam%3BEncrypt
redirect?to=postgres%3A%2F%2Fetl%3Aplumjam%40db%2Fx
jdbc:oracle:thin:etl/plumjam@//h:1521/orcl
jdbc:sqlserver://h;user=etl;password=plumjam;encrypt=true
jdbc:teradata://h/USER=etl,PASSWORD=plumjam
jdbc:databricks://h;AuthMech=3;UID=token;PWD=plumjam
etl:plumjam@tcp(db:3306)/shop
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=plumjam==;EndpointSuffix=x
Endpoint=sb://a/;SharedAccessKeyName=Root;SharedAccessKey=plumjam=
fs.azure.account.key.lake.dfs.core.windows.net=plumjam
spark.conf.set("fs.azure.account.key.lake.blob.core.windows.net", "plumjam")
https://a.blob.core.windows.net/c?sv=2022&sig=plumjam%3D
https://b.s3.amazonaws.com/k?X-Amz-Signature=plumjam&X-Amz-Security-Token=plumjam
https://h/x?X-Goog-Signature=plumjam
https://h/x?hmac=plumjam
https://h/x?jwt=plumjam
https://h/x?appid=plumjam
https://h/x;jsessionid=plumjam
{'Cookie': 'a=b; session=plumjam'}
cookies={'sessionid': 'plumjam'}
cookies={'a': 'b', 'sid': 'plumjam'}
<RequestsCookieJar[<Cookie session=plumjam for h/>]>
Cookie(version=0, name='session', value='plumjam', port=None)
curl -b 'session=plumjam' https://h
curl --cookie "a=b; s=plumjam" https://h
curl -H 'X-Api-Key: plumjam' h
curl -H "Authorization: Token token=plumjam" h
Authorization: AWS4-HMAC-SHA256 Credential=a/b, Signature=plumjam
Authorization: Snowflake Token="plumjam"
Authorization: SharedKey acct:plumjam
Authorization: Zoho-oauthtoken plumjam
[('Authorization', 'Basic plumjam')]
(b'authorization', b'Basic plumjam')
X-Auth: plumjam
environ({'OPENAI_KEY': 'plumjam', 'HOME': '/root'})
STRIPE_KEY=plumjam
declare -x DB_PW="plumjam"
DB_PSW=plumjam
DB_PASS=plumjam
DBPASS=plumjam
dbPass: plumjam
MYSQL_PWD=plumjam
PASSCODE=plumjam
SECRET_KEY_BASE=plumjam
AIRFLOW__CORE__FERNET_KEY=plumjam
AIRFLOW_CONN_X='{"password": "plumjam"}'
SENTRY_DSN=https://plumjam0123456789abcdef0123456789@o1.ingest.sentry.io/1
GITHUB_PAT=plumjam
REDISCLI_AUTH=plumjam
SSHPASS=plumjam
DB_PASSWORD2=plumjam
"auth": "plumjam"
password: two plumjam
client-key-data: plumjam
<property name="password" value="plumjam"/>
<add key="ApiKey" value="plumjam"/>
<wsse:Password Type="x">plumjam</wsse:Password>
<dbPassword>plumjam</dbPassword>
<password><![CDATA[plumjam]]></password>
<entry key="db.password">plumjam</entry>
<SecretAccessKey>plumjam</SecretAccessKey>
{&quot;password&quot;: &quot;plumjam&quot;}
Settings(user='etl', password='plumjam', port=1)
Creds(user='etl', pw='plumjam')
Settings(password=SecretStr('plumjam'))
Settings(password=Secret(value='two plumjam'))
password: str = "plumjam"
{'tokens': ['a', 'plumjam']}
{'password': ['a', 'plumjam']}
{'credentials': {'user': 'a', 'key': 'plumjam'}}
HTTPBasicAuth('etl', 'plumjam')
ftp.login('etl', 'plumjam')
{'secretString': 'plumjam'}
{'accessKeySecret': 'plumjam'}
{'SecretValue': 'plumjam'}
{'passwordHash': 'plumjam'}
{'private_key_content': 'plumjam'}
machine h login etl password plumjam
db:5432:shop:etl:plumjam
openssl enc -k plumjam
openssl rsa -passin pass:plumjam
keytool -storepass plumjam
lftp -u etl,plumjam h
smbclient //h/s -U etl%plumjam
zip -P plumjam a.zip a
ldapsearch -D cn=a -w plumjam
echo plumjam | docker login --password-stdin
CREDENTIALS 'aws_access_key_id=a;aws_secret_access_key=plumjam'
CREDENTIALS=(AWS_KEY_ID='a' AWS_SECRET_KEY='plumjam')
sasl.jaas.config=PlainLoginModule required username="a" password="plumjam";
basic.auth.user.info=etl:plumjam
""".strip().splitlines()
MULTILINE = [
    "password: |\n  a\n  plumjam\nuser: etl",
    "password: >-\n  plumjam",
    '"password":\n  "plumjam"',
    "<password>\n  plumjam\n</password>",
    "- name: DB_PASSWORD\n  value: plumjam",
    "{'name': 'DB_PASSWORD',\n      'value': 'plumjam',",
]


@pytest.mark.parametrize("text", SPELLINGS + MULTILINE)
def test_each_spelling_of_a_secret(text):
    assert "plumjam" not in mask_secrets(text)


@pytest.mark.parametrize(
    "text",
    """
asset_triggered__2026-01-05T03:00:00.123456+00:00_aB3dE5fG
run 01a2ca23-05cc-7b64-bc2a-73e5fd7c1899 of 01ARZ3NDEKTSV4RRFFQ69G5FAV
commit 9fceb02d0ae598e95dc970b74767f19372d61af8, ETag 9E107D9D372BB6826BD81D3542A419D6
etl@sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
s3://Lake-EU/raw/Orders_V2/dt=2026-01-05/part-00000-3f2a9c1e-77b1-4c1d-9e0a-5b6c7d8e9f01-c000.snappy.parquet
abfss://raw-landing-zone-for-orders@account.dfs.core.windows.net/a
ssh://git@github.com/o/r
/tmp/airflowtmp18572tsa/scriptq217nfbq
ANALYTICS_PROD.DBT_STAGING.STG_SALESFORCE__OPPORTUNITY_LINE_ITEMS_V2
dbo.FactInternetSalesReason2024Q1 and customerordersdaily2024snapshot
org.apache.hadoop.fs.s3a.S3AFileSystem.getOrCreateDbIdForS3Key AWSS3V4SignerTypeFactory
pod load-orders-x7k2p9qd-5d8f7c9b64-qz4lm, application_1700000000000_0042
BigQuery job_a8Kq2LmZx9Pw4RtYv7Nc3HdEu5Gf failed, RequestId: a8Kq2LmZx9Pw4RtYv7Nc3HdEu5Gf
Access denied for user 'etl'@'db' (using password: YES)
secret "db-login" not found, unexpected token 'FROM', password_file: /run/db
mysql -P 3306 --port=3306 -p shop
mkdir -p out; psql -p5432; docker run -u 1000:1000 etl
Done. PASS=12 WARN=0 ERROR=1
partition_key=2026-01-05 primary_key=order_id s3_key=raw/a.csv SORT_KEY=day S3_KEY=a/b.csv
key 3f2a9c1e-77b1-4c1d-9e0a-5b6c7d8e9f01 not found
max_tokens=4096 prompt_tokens: 12 passed=3 compass=north author=me oauth=true auth=None
PWD=/opt/airflow OLDPWD=/tmp token_url=https://h/t token_expiry=3600
cryptography.fernet.InvalidToken: it has expired
def connect(password: str, token: str | None = None):
""".strip().splitlines(),
)
def test_what_people_need_stays_readable(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *((text, True) for text in ("Invalid API key: {}", "API key provided: {}", "token {} has expired", "key={}")),
        *((text, True) for text in ("the secret is '{}'", "bad key '{}'", "signature {} does not match")),
        *((text, False) for text in ("Key (id)=({}) already exists", "cache key {}", "Key: {}.parquet", "md5 {}")),
    ],
)
def test_hexadecimal_is_a_secret_only_next_to_a_telling_word(text, secret):
    digits = "9f86d081884c7d659a2feaa0c55ad015"
    assert mask_secrets(text.format(digits)) == text.format("***" if secret else digits)


def test_nothing_is_masked_in_the_recorded_logs():
    logs = [path.read_text() for path in FOLDER.glob("logs/*/*.log")]
    assert logs
    assert [mask_secrets(log, ["airflow"]) for log in logs] == list(map(printable, logs))


@pytest.mark.parametrize("extra", ["", "+/", "-_"])
def test_random_tokens_with_no_label_are_masked(extra):
    generator = random.Random(7)
    tokens = ["".join(generator.choices(string.ascii_letters + string.digits + extra, k=40)) for _ in range(300)]
    assert sum(mask_secrets(f"refused {token}.") == "refused ***." for token in tokens) >= 0.97 * len(tokens)


def test_logs_and_error_messages_are_masked_like_the_chat(capsys, monkeypatch):
    assert first_line(OSError("curl -u etl:plumjam failed")) == "curl -u etl:*** failed"
    monkeypatch.setattr(logging.root, "handlers", [])
    set_up_logging(Config(hook_token="a-long-enough-hook-token"), logging.WARNING)
    logging.getLogger("library").error("mysql -pplumjam a-long-enough-hook-token")
    assert capsys.readouterr().err.endswith("mysql -p*** ***\n")


# A quadratic pattern would need many minutes, and run into the test's timeout.
@pytest.mark.parametrize(
    "piece",
    [
        *("://a:", "://", "password", "token=", 'pwd="', 'pwd=\\"', "token_", "a", " ", "bearer", "--a-", "eyJ-"),
        *("aB3", "ba", "mysql -p", "curl -u ", "value='", "secret '", "('a", "sk-", "https://", "identified by "),
        *(
            ";pwd=",
            "pwd={",
            "pwd=a(",
            "pwd%3D",
            "%3A%2F%2Fa%3A",
            "<pwd>",
            "<pwd ",
            "pwd: |\n ",
            "A_",
            "echo '",
            "token a",
        ),
        *("xoxb-", "authorization:", "/bot1", BEGIN_KEY, BEGIN_KEY + " " * 100_000),
    ],
    ids=lambda piece: piece[:30],
)
def test_a_hostile_text_is_masked_too(piece):
    text = piece * (100_000 // len(piece)) + "\n. password=s3cret"
    assert "s3cret" not in mask_secrets(text, {"a" * 40 + "b"})
