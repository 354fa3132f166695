import time

import pytest
from playwright.sync_api import expect, sync_playwright

from exporter.settings import DAY, MINUTE
from tests.support.announcements import DUTY, bad, callback, dag, good
from tests.support.facts import NOW
from tests.support.nginx import Nginx
from tests.support.pages import PASSWORD, USERS, fixed, link, open_site, pipeline, wide_warehouse
from tests.support.servers import program

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
ORDERS = "ingest_orders", "extract"
PATIENCE = 60_000
PHONE = {"viewport": {"width": 390, "height": 700}, "http_credentials": {"username": "duty-a", "password": PASSWORD}}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        path = program("chromium", "chromium")
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS.split(), "--disable-sync"])


@pytest.fixture
def site(tmp_path):
    with open_site(tmp_path, USERS, public_url="http://tools.example.org/oncall") as opened:
        yield opened


@pytest.fixture
def tab(browser):
    with browser.new_context(**PHONE) as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


def test_the_pages_fit_a_phone_and_a_desktop_and_load_nothing_else(site, tab):
    long_name = "x" * 250
    dags = wide_warehouse() | {long_name: pipeline("y" * 100, 2, "ingest_orders")}
    site.night(ORDERS, dags=dags, sensors_fail=True, change=fixed("ingest_orders"))
    requested, complaints = [], []
    tab.on("request", lambda request: requested.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    paths = ["/", "/problems/to_clear%3Aingest_orders", "/dags/", f"/dags/{long_name}", "/freshness/", "/history"]
    paths += [link(f"failing:{long_name}"), "/silences"]
    for path in paths:
        tab.goto(site.url + path)
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (320, 1000):
            tab.set_viewport_size({"width": width, "height": 700})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width, path
    assert set(requested) == {site.url + path for path in paths}
    assert complaints == []


def test_text_can_be_read_in_light_and_dark(site, tab):
    def luminance(element, part):
        colour = tab.locator(element).first.evaluate(f"each => getComputedStyle(each).{part}")
        linear = (((int(each) / 255 + 0.055) / 1.055) ** 2.4 for each in colour[4:-1].split(","))
        return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    site.night(ORDERS)
    tab.goto(site.url)
    for scheme in ("light", "dark"):
        tab.emulate_media(color_scheme=scheme)
        ground = luminance("body", "backgroundColor")
        assert (ground > 0.5) == (scheme == "light")
        for element in ("h1", "h3", ".dim", "footer a", ".pill"):
            ink = luminance(element, "color")
            # WCAG's least contrast for text.
            assert max(ink, ground) / min(ink, ground) >= 4.5, (scheme, element)


def test_an_open_tab_keeps_up_and_says_when_the_service_has_died(site, tab):
    site.night(ORDERS)
    tab.clock.install()
    tab.goto(f"{site.url}/dags/mart_sales")
    tab.get_by_text("1 DAG further upstream").click()
    site.night()
    tab.clock.fast_forward(31_000)
    expect(tab.locator(".lead .pill")).to_have_text("healthy")
    expect(tab.locator("#further-upstream a")).to_be_visible()
    expect(tab.get_by_role("alert")).to_be_hidden()

    site.close()
    tab.clock.fast_forward(31_000)
    expect(tab.get_by_role("alert")).to_contain_text("Out of date. This is how things stood at 4 Nov 2026 07:00")
    expect(tab.locator("#content")).to_have_css("filter", "grayscale(1)")
    assert tab.title().startswith("Out of date")


def test_a_proxys_error_or_a_hang_is_out_of_date_until_the_service_is_back(site, tab):
    site.night()
    tab.clock.install()
    tab.goto(site.url)
    for answer, wait in [
        (lambda route: route.fulfill(status=502, body="Bad Gateway"), 31_000),
        (lambda _: None, 91_000),
    ]:
        tab.route("**/*", answer)
        tab.clock.fast_forward(wait)
        expect(tab.get_by_role("alert")).to_be_visible()
        tab.unroute_all(behavior="ignoreErrors")
        tab.clock.fast_forward(31_000)
        expect(tab.get_by_role("alert")).to_be_hidden()


def test_without_scripts_the_page_reloads_and_fades_by_itself(site, browser):
    site.night()
    with browser.new_context(java_script_enabled=False, **PHONE) as context:
        tab = context.new_page()
        tab.goto(site.url)
        assert tab.locator("meta[http-equiv=refresh]").get_attribute("content") == "30"
        expect(tab.get_by_role("alert")).to_be_hidden()
        tab.evaluate("document.getAnimations().forEach(each => each.finish())")
        expect(tab.get_by_role("alert")).to_be_visible()


def fail_etl(site):
    channel, failed = site.channel, bad()
    channel.now = NOW - 120
    channel.show(dag(good()))
    channel.service.receive_callback(callback(failed))
    channel.now = NOW
    channel.show(dag(good(), failed))
    return failed


def test_each_button_works_on_a_phone_through_nginx_and_without_scripts(site, browser):
    failed = fail_etl(site)
    with Nginx("passwords", site.url) as nginx, browser.new_context(java_script_enabled=False, **PHONE) as context:
        tab = context.new_page()

        def press(button, says):
            tab.get_by_role("button", name=button).click()
            expect(tab.get_by_role("status")).to_contain_text(says)
            site.channel.settle()

        tab.goto(f"{nginx.url}/oncall{link('failing:etl')}")
        expect(tab.get_by_text("ValueError: row 17 has no currency").first).to_be_in_viewport()
        # A reload would empty the fields.
        assert tab.locator("meta[http-equiv=refresh]").count() == 0
        tab.get_by_label("Person to page").select_option(DUTY)
        press("Assign", f"Assigned to {DUTY}")
        press("Acknowledge", "You have it")
        expect(tab.locator(".lead")).to_contain_text("Acknowledged by duty-a")
        press("Undo the acknowledgement", "Nobody has it now")
        tab.locator("#snooze select").select_option("4h")
        press("Snooze", "Snoozed for 4 h")
        tab.get_by_label("Note", exact=True).fill("the vendor is late")
        press("Add note", "Noted")
        expect(tab.locator("#timeline li").first).to_contain_text("duty-a: the vendor is late")
        tab.get_by_text("Silence this DAG").click()
        tab.get_by_label("Why").fill("the feed moves")
        press("Silence", "etl is silenced for 2 h")
        tab.get_by_role("link", name="Silences").click()
        press("End", "Silence 1 has ended")

        site.channel.show(dag(good(), failed, good(NOW)), after=MINUTE)
        tab.goto(f"{nginx.url}/oncall{link('failed_runs:etl')}")
        press("Dismiss 1 old failed run", "Dismissed 1 old run")
        assert (tab.url, site.evaluation().problems) == (f"{nginx.url}/oncall/", ())


def test_the_keyboard_is_enough_and_a_refresh_keeps_focus_folds_scroll_and_half_typed_text(site, tab):
    def tab_to(selector):
        for _ in range(40):
            tab.keyboard.press("Tab")
            if tab.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"the Tab key does not reach {selector}")

    def top_of(selector):
        return tab.locator(selector).bounding_box()["y"]

    fail_etl(site)
    tab.clock.install()
    tab.goto(site.url + link("failing:etl"))
    tab_to("#snooze select")
    tab.keyboard.press("ArrowDown")
    tab_to("#silence-fold summary")
    tab.keyboard.press("Enter")
    tab_to("#note [name=text]")
    tab.keyboard.type("half a ntence")
    for _ in "ntence":
        tab.keyboard.press("ArrowLeft")
    before = top_of("#note")
    assert tab.evaluate("scrollY") > 0

    # Somebody else takes it, and a source goes blind. Both add to the page above the field.
    site.visitor.auth = "duty-b", PASSWORD.encode()
    site.submit(site.get(link("failing:etl")), "acknowledge")
    site.channel.lose("freshness")
    tab.clock.fast_forward(31_000)
    expect(tab.locator(".lead")).to_contain_text("Acknowledged by duty-b")
    assert top_of("#note") == pytest.approx(before, abs=2)
    expect(tab.get_by_label("Why")).to_be_visible()
    expect(tab.locator("#snooze select")).to_have_value("2h")
    tab.keyboard.type("se")
    tab.keyboard.press("Enter")
    expect(tab.locator("#timeline li").first).to_contain_text("duty-a: half a sentence")
    tab_to("#acknowledge button")
    tab.keyboard.press("Space")
    expect(tab.locator(".lead")).to_contain_text("Acknowledged by duty-a")


def test_a_refresh_keeps_a_closed_fold_and_the_focus_on_a_row_that_moves(site, tab):
    def refresh():
        tab.clock.fast_forward(31_000)
        expect(tab.locator("header small")).to_contain_text(time.strftime("%H:%M", time.gmtime(site.channel.now)))

    site.night(ORDERS, sensors_fail=True)
    tab.clock.install()
    tab.goto(site.url + link("failing:ingest_orders"))
    tab.locator("#owner-risk summary").click()
    site.channel.now += MINUTE
    refresh()
    expect(tab.locator("#owner-risk li").first).to_be_hidden()

    tab.get_by_role("link", name="DAGs", exact=True).click()
    tab.get_by_role("searchbox").fill("INGEST")
    tab.keyboard.press("Enter")
    names = tab.locator("td.name a")
    expect(names).to_have_text(["ingest_orders", "ingest_clicks", "ingest_stock"])
    names.last.focus()
    site.night(("ingest_stock", "extract"), now=site.channel.now + MINUTE)
    refresh()
    expect(names).to_have_text(["ingest_stock", "ingest_clicks", "ingest_orders"])
    expect(names.first).to_be_focused()


def test_at_320_px_the_menu_fits_and_chips_and_bars_can_be_tapped(site, tab):
    def sizes(selector):
        boxes = tab.locator(f"{selector}:visible").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
        assert boxes, selector
        return boxes

    tab.set_viewport_size({"width": 320, "height": 700})
    site.night(ORDERS, sensors_fail=True)
    tab.goto(site.url)
    # One line of text, on one row.
    assert len({(box["top"], box["height"]) for box in sizes("nav a")}) == 1
    assert all(44 <= box["height"] < 60 for box in sizes("nav a") + sizes(".chips a"))
    site.channel.now = NOW
    site.channel.load(dag(*(good(NOW - back * DAY) for back in range(1, 29))))
    tab.goto(f"{site.url}/dags/etl")
    # WCAG's least size for a target.
    assert all(box["width"] >= 24 for box in sizes(".plot a"))
