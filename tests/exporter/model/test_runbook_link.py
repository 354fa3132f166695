import pytest

from exporter.model.runbook_link import find_runbook

WIKI = "https://wiki.example.org/orders"


@pytest.mark.parametrize(
    ("doc_md", "owner_links", "expected"),
    [
        (f"Loads [orders](https://shop.example.org). See the [Runbook]({WIKI}).", None, WIKI),
        (f"**On-call**: <{WIKI}>", None, WIKI),
        (f"    ### Run book\r\n    {WIKI}.\r\n", None, WIKI),
        (f"[Playbook]({WIKI}_(EU))", None, f"{WIKI}_(EU)"),
        ("Docs: https://example.org/runbooks/orders", {"shop": WIKI}, "https://example.org/runbooks/orders"),
        (f"## Runbook\nNone yet.\n## Source\n{WIKI}", None, ""),
        ("Loads https://shop.example.org", {"a": "mailto:a@example.org", "b": WIKI}, WIKI),
        (None, {"shop": "https://chat.example.org/shop", "runbook": WIKI}, WIKI),
        ("[Runbook](javascript:alert(1))", None, ""),
        ("Runbook: https://me:s3cret@wiki.example.org/", None, ""),
        (f"Runbook: {WIKI}?access_token=abcdef123456", None, ""),
        (7, ["not a mapping"], ""),
    ],
)
def test_the_runbook_is_found_among_a_dags_links(doc_md, owner_links, expected):
    assert find_runbook(doc_md, owner_links) == expected
