import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    """Those within the project, as file and anchor."""
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", prose(page))
    }


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert not [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]


def test_the_readme_lists_every_page():
    assert not set(MANUAL) - {to for to, _ in links(ROOT / "README.md")}


def test_every_page_that_the_code_names_exists():
    folders = ("airflow_oncall", "alerting", "benchmarks", "dashboards", "deploy", "exporter", "oncall_demo")
    files = [*ROOT.glob("*.yaml"), *(file for folder in folders for file in (ROOT / folder).rglob("*"))]
    texts = [file.read_text() for file in files if file.suffix in (".py", ".yaml", ".tpl", ".j2", ".html", ".sql")]
    named = {ROOT / name for text in texts for name in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named
    assert not named - set(MANUAL)
