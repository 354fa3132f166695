import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pages import fixed, pipeline, wide_warehouse
from tests.support.servers import program

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
ORDERS = "ingest_orders", "extract"
PATIENCE = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        path = program("chromium", "chromium")
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS.split(), "--disable-sync"])


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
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
    with browser.new_context(java_script_enabled=False) as context:
        tab = context.new_page()
        tab.goto(site.url)
        assert tab.locator("meta[http-equiv=refresh]").get_attribute("content") == "30"
        expect(tab.get_by_role("alert")).to_be_hidden()
        tab.evaluate("document.getAnimations().forEach(each => each.finish())")
        expect(tab.get_by_role("alert")).to_be_visible()
