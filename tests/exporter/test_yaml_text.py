import pytest

from exporter.errors import ConfigError
from exporter.yaml_text import parse_yaml


def levels(form, first, count=9, width=9):
    lines = [f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * width)) for n in range(1, count + 1)]
    return "\n".join([f"a0: &a0 {first}", *lines]) + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (levels("[{}]", "x") + "*a9 : y", "aliases make it larger than 1 MB"),
        (levels("[{}]", "[]") + "fallback: *a9", "aliases make it larger than 1 MB"),
        (levels("{{<<: [{}]}}", "{k: v}"), "aliases make it larger than 1 MB"),
        (levels("[{}]", "x" * 10_000, count=1, width=1000), "aliases make it larger than 1 MB"),
        (levels("[{}]", "x", count=1200, width=1), "nested too deeply"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: &a {<<: *a}", "nested too deeply"),
        ("[" * 2000, "nested too deeply"),
        ("[a, b]: c", "line 1: a key must be plain text"),
        ("a: !!binary eA==", "line 1: could not determine"),
        ("a: !!map text", "line 1: expected a mapping"),
    ],
    ids=["key", "value", "merges", "long text", "chain", "circle", "merged circle", "deep", "list key", "tag", "map"],
)
def test_what_would_grow_out_of_bounds_is_refused(text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_yaml(text, "file")


def test_ordinary_aliases_merges_and_tags_are_read():
    parsed = parse_yaml("a: &slow {delay: 9h}\nb: *slow\nc: {<<: *slow, due: !!int 0x}", "file")
    assert parsed == {"a": {"delay": "9h"}, "b": {"delay": "9h"}, "c": {"delay": "9h", "due": "0x"}}
