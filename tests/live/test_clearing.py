"""On a real Airflow, two cascades are made green: one from a thread and one from a phone, across a `kill -9`."""

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from airflow_oncall.doctor.actions import check_actions
from alerting.settings import AlertingSettings
from tests.live.airflow_server import API_LOGIN, PATIENCE
from tests.live.changing_airflow import ADMIN, ENVIRONMENTS, ChangingAirflow
from tests.support.chat_mocks import MockSlack
from tests.support.pages import PASSWORD, USERS
from tests.support.recordings import grant_reader
from tests.support.servers import program, wait_for
from tests.support.serving import serving

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
PHONE = {"width": 390, "height": 844}


class AirflowToClear(ChangingAirflow):
    def _settings(self):
        return super()._settings() | {"core__parallelism": 2}

    def install(self):
        (self.home / "dags").mkdir()
        self._file = self.home / ("repository" if self.has_git else "dags") / "cascades.py"
        self._file.parent.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("clearing_dags") / "cascades.py", self._file)
        (self.home / "config").mkdir()
        (self.home / "config/loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        if self.has_git:
            self._git("init", "--initial-branch=main")
            self.commit("1")
        self._cli("db", "migrate")
        user = ["-u", ADMIN[0], "-p", ADMIN[1], "-f", "An", "-l", "Admin", "-e", "admin@example.org"]
        self._cli("users", "create", "--role", "Admin", *user)

    def add_the_clearer(self):
        """A login with only the rights that docs/clearing.md names."""
        self.sql(
            """
            INSERT INTO ab_role (id, name) VALUES (200, 'clearer');
            INSERT INTO ab_permission_view_role (id, permission_view_id, role_id)
            SELECT 20000 + granted.id, granted.id, 200
            FROM ab_permission_view granted
            JOIN ab_permission action ON action.id = granted.permission_id AND action.name IN ('can_read', 'can_edit')
            JOIN ab_view_menu resource ON resource.id = granted.view_menu_id
            WHERE resource.name IN ('DAGs', 'DAG Runs', 'Task Instances');
            INSERT INTO ab_user (id, username, email, first_name, last_name, password, active)
            SELECT 200, 'clearer', 'clearer@example.org', 'A', 'Clearer', password, true
            FROM ab_user WHERE username = 'admin';
            INSERT INTO ab_user_role (id, user_id, role_id) VALUES (200, 200, 200)
            """
        )

    def fix(self):
        """Returns the fixing commit, if there is a repository."""
        self._file.write_text(self._file.read_text().replace("FIXED = False", "FIXED = True"))
        if self.has_git:
            commit = self.commit("2")
            self.until("SELECT 1 FROM dag WHERE bundle_version = %s HAVING count(*) = 6", commit)
            return commit
        return None


@pytest.fixture(params=list(ENVIRONMENTS))
def airflow(request, postgres, tmp_path):
    airflow = AirflowToClear(ENVIRONMENTS[request.param], tmp_path, postgres.create_database())
    airflow.install()
    with ExitStack() as stack:
        for command in (["scheduler", "--skip-serve-logs"], ["dag-processor"]):
            stack.enter_context(airflow._process(command, {}))
        stack.enter_context(airflow.web_server())
        airflow.until("SELECT 1 FROM serialized_dag HAVING count(DISTINCT dag_id) = 6")
        airflow.add_logins()
        airflow.add_the_clearer()
        yield airflow


@pytest.fixture
def phone():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium"), args=FLAGS.split())
        context = browser.new_context(viewport=PHONE, http_credentials={"username": "duty-a", "password": PASSWORD})
        context.set_default_timeout(PATIENCE * 1000)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield context.new_page()


def break_both(airflow, service):
    for layer, runs in ("ingest", 6), ("mart", 8), ("board", 10):
        for name in "chat", "web":
            airflow.unpause(f"{name}_{layer}")
        airflow.until("SELECT 1 FROM dag_run WHERE state IN ('success', 'failed') HAVING count(*) = %s", runs)
    assert airflow.sql("SELECT count(*) FROM dag_run WHERE state = 'failed'") == [(8,)]
    service.wait_for(lambda gauges: sum(gauges.by("dag_failing", "dag_id").values()) == 6, "the six DAGs to be failing")


def posted(chat, pattern):
    def found():
        return next(filter(None, (re.search(pattern, post.text, re.DOTALL) for post in chat.posts())), None)

    return wait_for(found, f"a message with {pattern}", PATIENCE)


def confirm_on_the_phone(phone, url, screenshot):
    """Returns the link of each run in the plan."""
    phone.goto(f"{url}/problems/failing%3Aweb_board")
    phone.get_by_role("button", name="Clear…").click()
    phone.get_by_role("button", name="Add it to the plan").click()
    confirm = phone.get_by_role("button", name="Confirm: clear 4 runs")
    expect(confirm).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    phone.screenshot(path=screenshot, full_page=True)
    links = [(link.inner_text(), link.get_attribute("href")) for link in phone.locator(".steps a").all()]
    confirm.click()
    expect(phone.get_by_text("confirmed by duty-a")).to_be_visible()
    return links


def test_two_cascades_are_made_green(airflow, phone, tmp_path_factory):
    folder, rota = tmp_path_factory.mktemp("serve"), airflow.home / "rota.yaml"
    rota.write_text(f"people: {{duty-a: {MockSlack.DUTY}}}\nfallback: duty-a")
    with MockSlack() as chat:
        config = {
            "airflow": {"database_url": grant_reader(airflow.database_url), "refresh": "3s", "ui_url": airflow.url},
            "actions": {"api_url": airflow.url, "username": "clearer", "password": ADMIN[1], "timeout": "60s"},
            "login": USERS,
            "chat": chat.settings(),
            "rota": {"file": str(rota)},
            "reports": {"triggered_only": True},
        }
        for name, level in ("clearer", "ok"), (API_LOGIN[0], "FAIL"):
            settings = AlertingSettings(actions=config["actions"] | {"username": name, "allowed": "duty-a"})
            assert [finding.level for finding in check_actions(settings, "chat_mart")] == [level]
        with serving(folder, config, new_interpreter=True) as service:
            service.wait_until_sighted()
            break_both(airflow, service)
            commit = airflow.fix()
            thread = [post for post in chat.posts() if post.root is None and "chat_ingest" in post.text][-1]
            chat.say(thread.id, "clear with 1")
            plan = posted(chat, r"Plan for chat_ingest: clear 4 runs of 3 DAGs\. .*?confirm (\d+).*")
            assert commit is None or plan[0].count(f"on commit {commit[:10]}") == 4
            links = confirm_on_the_phone(phone, service.url, folder / "plan.png")
            page = phone.url.removeprefix(service.url)
            phone.goto("about:blank")
            chat.say(thread.id, f"confirm {plan[1]}")
            airflow.until("SELECT 1 FROM dag_run WHERE dag_id = 'chat_ingest' AND clear_number > 0 HAVING count(*) = 2")
            service.process.kill()
        assert airflow.sql("SELECT clear_number FROM dag_run WHERE dag_id = 'chat_board'") == [(0,)]

        with serving(folder, config, new_interpreter=True) as service:
            for name in "chat", "web":
                assert posted(chat, rf"for {name}_ingest\. (.*)")[1] == "Finished: 4 of 4 runs succeeded."
            phone.goto(service.url + page)
            expect(phone.get_by_role("status")).to_have_text("Finished: 4 of 4 runs succeeded.")

    assert sorted(airflow.sql("SELECT state, clear_number FROM dag_run")) == [("success", 0)] * 2 + [("success", 1)] * 8
    tries = "SELECT task_id, map_index, max(try_number) FROM task_instance WHERE task_id IN ('extract', 'wait')"
    assert sorted(airflow.sql(f"{tries} GROUP BY 1, 2")) == [("extract", 0, 1), ("extract", 1, 2), ("wait", -1, 2)]
    events = airflow.sql("SELECT extra FROM log WHERE event LIKE %s", "%post_clear_task_instances")
    assert sum('"dry_run": false' in extra for (extra,) in events) == 8
    if commit:
        assert airflow.sql("SELECT DISTINCT bundle_version FROM dag_run WHERE clear_number = 1") == [(commit,)]

    # Airflow's own pages are not made for a phone.
    phone.set_viewport_size({"width": 1400, "height": 900})
    phone.goto(airflow.url + ("/auth/login/" if airflow.has_git else "/login/"))
    phone.locator("#username").fill(ADMIN[0])
    phone.locator("#password").fill(ADMIN[1])
    with phone.expect_navigation():
        phone.locator("#password").press("Enter")
    for run_id, address in links[:2]:
        phone.goto(address)
        expect(phone.get_by_text(run_id).first).to_be_visible()
