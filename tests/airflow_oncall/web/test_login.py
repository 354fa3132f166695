import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import bcrypt
import pytest
import requests
from flask import request

from airflow_oncall.config import Config
from airflow_oncall.web.login import form_token, person_acting
from exporter.errors import ConfigError
from exporter.settings import validate
from oncall_demo import visitor
from tests.support.pages import PASSWORD, USERS, Site, open_site

HEADER = "X-Forwarded-User"
PROXY = {"header": HEADER, "trusted_proxies": ["127.0.0.1"]}
HASH = USERS["users"]["duty-a"]
PAGES = ("/", "/dags/", "/dags/mart_sales", "/problems/failing:ingest_orders", "/freshness/", "/history", "/nope")


def get(site, path="/", **options):
    return requests.get(site.url + path, timeout=60, **options)


def viewer(answer):
    return answer.text.partition('<b id="viewer">')[2].partition("</b>")[0]


def with_a_form(site):
    """Adds a view as any new one would be added. Returns the list of the people whose posts have reached it."""
    posts = []

    @site.app.route("/button", methods=["GET", "POST"])
    def button():
        if request.method == "POST":
            posts.append(person_acting())
        return form_token()

    return posts


@contextmanager
def site_with_a_form(folder, **options):
    with open_site(folder, **options) as site:
        posts = with_a_form(site)
        site.night()
        yield site, posts


def test_every_page_needs_the_password_and_the_gauges_and_probes_do_not(tmp_path):
    with open_site(tmp_path, USERS) as site:
        site.night(("ingest_orders", "extract"))
        for path in PAGES:
            answer = get(site, path)
            assert (answer.status_code, answer.text) == (401, "Sign in with your name and password.\n")
            assert answer.headers["WWW-Authenticate"].startswith("Basic realm=")
        assert [get(site, path).status_code for path in ("/metrics", "/-/healthy", "/-/ready")] == [200] * 3
        answer = site.visitor.get(site.url, timeout=60)
        assert viewer(answer) == "duty-a"
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]


def test_only_the_right_password_signs_in_also_once_it_is_cached(tmp_path, caplog):
    long = "p" * 80
    # htpasswd writes `$2y$`, and drops what follows the 72nd byte.
    hashed = bcrypt.hashpw(long[:72].encode(), bcrypt.gensalt(4)).decode().replace("$2b$", "$2y$")
    with open_site(tmp_path, {"users": {"duty-a": HASH, "Duty-C": hashed}}) as site:
        right = PASSWORD.encode()
        for name, password, signed_in in [
            ("duty-a", right, "duty-a"),
            ("Duty-a ", right, "duty-a"),
            ("duty-a", "hunter2", ""),
            ("duty-a", "", ""),
            ("duty-a", "a\0b", ""),
            ("duty-a", HASH, ""),
            ("duty-c", right, ""),
            ("hunter2", right, ""),
            ("duty-c", long, "Duty-C"),
        ]:
            answer = get(site, auth=(name, password))
            assert (answer.status_code, viewer(answer)) == (200 if signed_in else 401, signed_in), name
        for garbled in ("Basic", "Basic !!!", "Basic /w==", "Bearer x"):
            assert get(site, headers={"Authorization": garbled}).status_code == 401
    assert "wrong name or password" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_trusted_proxy_names_one_person(tmp_path):
    with open_site(tmp_path, PROXY) as site:
        assert viewer(get(site, headers={HEADER: "zoë@example.org".encode()})) == "zoë@example.org"
        assert viewer(get(site, headers={HEADER: "<i>"})) == "&lt;i&gt;"
        for headers in ({}, {HEADER: ""}, {HEADER: "a, b"}, {HEADER: "x" * 101}, {"X_Forwarded_User": "duty-a"}):
            assert get(site, headers=headers).status_code == 403


@pytest.mark.parametrize(("users", "status"), [({}, 403), (USERS, 401)])
def test_the_header_from_an_unlisted_address_shows_and_changes_nothing(tmp_path, users, status):
    with site_with_a_form(tmp_path, login={**PROXY, "trusted_proxies": ["127.0.0.2"], **users}) as (site, posts):
        headers = {HEADER: "duty-a", "X-Forwarded-For": "127.0.0.2", "Forwarded": "for=127.0.0.2"}
        assert get(site, headers=headers).status_code == status
        assert requests.post(f"{site.url}/button", headers=headers, timeout=60).status_code == status
        assert posts == []


def test_a_post_needs_the_token_of_this_person_and_this_browser(tmp_path):
    with site_with_a_form(tmp_path, login=USERS) as (site, posts):
        address, browser = f"{site.url}/button", site.visitor
        token = browser.get(address).text
        of_another_browser = get(site, "/button", auth=browser.auth).text
        for fields in ({}, {"csrf_token": ""}, {"csrf_token": "é"}, {"csrf_token": of_another_browser}):
            answer = browser.post(address, fields)
            assert (answer.status_code, "Nothing was changed" in answer.text) == (400, True)
        assert requests.post(address, {"csrf_token": token}, cookies=browser.cookies, timeout=60).status_code == 401
        as_another = {"cookies": browser.cookies, "auth": ("duty-b", PASSWORD.encode()), "timeout": 60}
        assert requests.post(address, {"csrf_token": token}, **as_another).status_code == 400
        assert posts == []
        assert browser.post(address, {"csrf_token": token}).status_code == 200
        assert posts == ["duty-a"]


def test_a_form_outlasts_a_restart(tmp_path):
    with site_with_a_form(tmp_path, login=USERS) as (site, _):
        token = site.visitor.get(f"{site.url}/button").text
        site.channel.restart()
        with closing(Site(site.channel, USERS)) as restarted:
            posts = with_a_form(restarted)
            restarted.night()
            site.visitor.post(f"{restarted.url}/button", {"csrf_token": token})
    assert posts == ["duty-a"]


def test_without_a_login_nothing_accepts_a_form(tmp_path):
    with site_with_a_form(tmp_path) as (site, posts):
        assert requests.post(f"{site.url}/button", headers={HEADER: "duty-a"}, timeout=60).status_code == 403
        assert posts == []
        assert "Set-Cookie" not in get(site).headers


def test_the_demo_signs_in_only_a_visitor_who_asks_for_this_machine(tmp_path):
    with site_with_a_form(tmp_path, sign_in=visitor.sign_in) as (site, _):
        assert viewer(get(site)) == viewer(get(site, headers={"Host": "localhost:9112"})) == "duty-a"
        answer = get(site, headers={"Host": "demo.example.org"})
        assert (answer.status_code, viewer(answer)) == (200, "")
        with site.app.test_request_context(environ_base={"REMOTE_ADDR": "192.0.2.7"}):
            assert visitor.sign_in(request) is None
    listens = ("127.0.0.1:9112", "[::1]:9112", "0.0.0.0:9112", "[::]:9112")
    assert [visitor.is_loopback(f"//{each}") for each in listens] == [True, True, False, False]


@pytest.mark.parametrize("prefix", ["", "/oncall"])
def test_viewers_never_hold_up_the_gauges_or_the_probes(tmp_path, prefix):
    entered, released = threading.Semaphore(0), threading.Event()

    def never_done():
        entered.release()
        return str(released.wait(60))

    with open_site(tmp_path, public_url="http://tools.example.org/oncall") as site, ThreadPoolExecutor(20) as viewers:
        site.app.add_url_rule("/slow/metrics", view_func=never_done)
        site.night()
        pages = [viewers.submit(get, site, f"{prefix}/slow/metrics") for _ in range(20)]
        try:
            assert all(entered.acquire(timeout=30) for _ in range(4))
            for path in ("/metrics", "/-/healthy", "/-/ready"):
                assert requests.get(site.url + prefix + path, timeout=20).status_code == 200
            assert not any(page.done() for page in pages)
        finally:
            released.set()
        assert [page.result().text for page in pages] == ["True"] * 20


def test_users_can_come_from_a_file_as_htpasswd_or_an_editor_saves_it(tmp_path):
    (tmp_path / "users").write_bytes(f"\ufeff# on call\r\nduty-a:{HASH}\r\n\r\nduty-b: {HASH}\r\n".encode())
    login = {"users_file": tmp_path / "users", "header": HEADER, "trusted_proxies": "10.0.3.1/28, ::1,"}
    config = validate(Config, {"login": login}, "the test")
    assert list(config.login.users) == ["duty-a", "duty-b"]
    assert list(map(str, config.login.trusted_proxies)) == ["10.0.3.0/28", "::1/128"]
    assert HASH in config.secrets()


@pytest.mark.parametrize(
    ("login", "says"),
    [
        ({}, "needs users, or header"),
        ({"header": HEADER}, "go together"),
        ({"trusted_proxies": ["127.0.0.1"]} | USERS, "go together"),
        (PROXY | {"trusted_proxies": ["0.0.0.0/0"]}, "would let anybody sign in"),
        (PROXY | {"trusted_proxies": ["nginx"]}, "'nginx' is not an address"),
        (PROXY | {"header": "REMOTE_USER"}, "letters, digits and hyphens"),
        ({"users": {"duty-a": "hunter2"}}, "login.users.duty-a: is not a bcrypt hash"),
        ({"users": {"duty-a": HASH[:-1]}}, "is not a bcrypt hash"),
        ({"users": {"a:b": HASH}}, "cannot hold a colon"),
        ({"users": {"a": HASH, "A": HASH}}, "differ only in letter case"),
        ({"users": "hunter2"}, "line 1 is not name:hash"),
    ],
)
def test_a_login_that_is_unsafe_or_cannot_work_is_refused(login, says):
    with pytest.raises(ConfigError, match=says) as refusal:
        validate(Config, {"login": login}, "the test")
    assert "hunter2" not in str(refusal.value)
