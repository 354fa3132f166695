import pytest
import requests

from tests.support.nginx import PERSON, SESSION, Nginx
from tests.support.pages import USERS, open_site

HEADER = "X-Forwarded-User"
PROXY = {"header": HEADER, "trusted_proxies": ["127.0.0.1"]}
PUBLIC = "http://tools.example.org/oncall"
PROBLEM = "/problems/failing%3Aingest_orders"


def taken_by(site):
    site.channel.settle()
    return site.channel.service.overview.of(site.evaluation(), site.channel.now)[
        "failing:ingest_orders"
    ].acknowledged_by


@pytest.mark.parametrize(
    ("recipe", "login", "person", "refusal"),
    # With passwords the header is on too, to show that this recipe lets no visitor's header through either.
    [("passwords", USERS | PROXY, "duty-a", 401), ("oauth2-proxy", PROXY, PERSON, 302)],
)
def test_the_manuals_recipe_signs_in_under_a_prefix_and_takes_no_forged_name(tmp_path, recipe, login, person, refusal):
    with open_site(tmp_path, login, public_url=PUBLIC) as site, Nginx(recipe, site.url) as nginx:
        site.night(("ingest_orders", "extract"))
        site.url = f"{nginx.url}/oncall"
        site.visitor.cookies.update(SESSION)
        site.visitor.headers[HEADER] = "forged"
        page = site.get(PROBLEM)
        assert f"{person} · As of" in page.text
        address, fields = page.forms["acknowledge"]
        assert address == f"{site.url}/do/acknowledge"

        # Even with the person's form and its cookie, a header alone signs nobody in.
        cookies = {name: value for name, value in site.visitor.cookies.items() if name not in SESSION}
        for header in (HEADER, HEADER.lower(), "X_Forwarded_User", "X-Auth-Request-Email"):
            forged = {"headers": {header: person}, "cookies": cookies, "allow_redirects": False, "timeout": 60}
            assert requests.get(site.url + PROBLEM, **forged).status_code == refusal
            assert requests.post(address, fields, **forged).status_code == refusal
        assert "Nothing was changed" in site.submit(page, "acknowledge", 400, csrf_token=None).text
        assert taken_by(site) is None

        after = site.submit(page, "acknowledge")
        assert after.url == site.url + PROBLEM
        assert taken_by(site) == person
        assert "shop / revenue late" in site.get("/freshness/shop/revenue").text
