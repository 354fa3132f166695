import html

from hypothesis import given, settings
from hypothesis import strategies as st

from alerting.chat.markup import Span, parse, plain_text, text_of
from alerting.chat.shorten import shorten


def shortened(markup, limit):
    return text_of(shorten(parse(markup), lambda message: len(text_of(message)) <= limit))


def test_plain_text_spells_out_links_and_gives_a_pre_its_own_lines():
    markup = '<b>a &amp; b</b> <a href="https://x.org/?a=1&amp;b=2">run</a><pre>\n1\n</pre>\n\nend'
    assert plain_text(markup) == "a & b run (https://x.org/?a=1&b=2)\n1\nend"


def test_styles_nest_and_unknown_tags_stay_text():
    assert parse("<b>a<code>b</code></b> <module>") == [
        Span("a", bold=True),
        Span("b", bold=True, code=True),
        Span(" <module>"),
    ]


def test_an_exception_with_a_huge_message_keeps_its_name():
    text = shortened("<pre>" + "frame\n" * 500 + "KeyError: " + "x" * 50_000 + " end</pre>", 1000)
    assert text.split("\n")[-1].startswith("KeyError: x")
    assert text.endswith("x end")
    assert 900 < len(text) <= 1000


def test_the_last_traceback_survives_a_long_text_before_it():
    assert shortened("word " * 1000 + "<pre>KeyError: 1</pre>", 1000).endswith(" […]\nKeyError: 1")


@settings(deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["b", "code", "pre"]), st.text(max_size=20), st.integers(1, 400)), max_size=6)
)
def test_any_message_can_be_made_to_fit(parts):
    markup = "".join(f"<{tag}>{html.escape(text) * times}</{tag}>" for tag, text, times in parts)
    text = shortened(markup, 1000)
    assert len(text) <= 1000
    assert text == plain_text(markup) or len(plain_text(markup)) > 1000
