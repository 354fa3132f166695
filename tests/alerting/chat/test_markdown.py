import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alerting.chat.markdown import markdown
from alerting.chat.markup import Span
from tests.support.mattermost_markdown import on_a_phone, on_the_web

PIECES = [*"\\`*_[]()<>#|~&$!:;.-+=/ a1", "www.", "x.org/", "https://x.org/", "amp;", "key:", "\n", "\n    "]


def shown(view):
    return view.raw_text.replace("\u00a0", " ").strip()


@pytest.mark.parametrize(
    ("source", "on_web"),
    [(r"\< \& \$ \=", r"\< \& \$ \="), (r"http://x/a\_b", r"http://x/a\_b"), (r"C:\\dir \*", r"C:\\dir *")],
)
def test_the_model_of_the_web_app_shows_the_backslashes_that_its_grammar_does(source, on_web):
    assert (shown(on_the_web(source)), "\\\\" in shown(on_a_phone(source))) == (on_web, False)


@settings(deadline=None, derandomize=True, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_shows_as_written_on_the_web_and_on_a_phone(middle):
    text = f"a\n{middle}z"
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    for view in (on_the_web(markdown([Span(text)])), on_a_phone(markdown([Span(text)]))):
        assert [line.rstrip() for line in shown(view).split("\n") if line.strip()] == lines
        assert view.styled == []


def test_a_bare_address_stays_a_link():
    view = on_the_web(markdown([Span("(Background on this error at: https://example.org/e_/20?a_b=1&c=2).")]))
    assert shown(view) == "(Background on this error at: https://example.org/e_/20?a_b=1&c=2)."
    assert view.links == ["https://example.org/e_/20?a_b=1&c=2"]


def test_an_indented_line_is_no_block_of_code():
    assert on_the_web(markdown([Span("a\n\n    b_ *c*")])).styled == []


def test_names_and_times_need_no_marks_that_a_push_notification_would_show():
    assert markdown([Span("load_orders failed at 03:15: R & D")]) == "load_orders failed at 03:15: R & D"
