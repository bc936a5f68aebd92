import pytest
from hypothesis import given
from hypothesis import strategies as st

from adfdocs.publish.rendering import markdown
from adfdocs.publish.rendering.templating import create_page_environment
from tests.helpers.sites import HtmlDocument

SYNTAX_FRAGMENTS = [
    *"\\`*_[]()<>&|~#$!-+=:.\"' \n\t\x00\x02a1é\u202e",
    "```",
    "<b>",
    "&amp;",
    "](",
    "1. ",
    "---",
    "http://a.b",
]
TEXT_STRATEGY = st.lists(st.sampled_from(SYNTAX_FRAGMENTS), max_size=12).map("".join) | st.text()


def render_text_and_tags(source):
    """Return the text and the set of tag names in the HTML of the Markdown `source`."""
    page = HtmlDocument(markdown.render_html(source))
    return page.text, {tag for tag, _ in page.elements}


@given(TEXT_STRATEGY)
def test_escaped_text_renders_as_one_plain_paragraph(text):
    rendered_text, tags = render_text_and_tags(markdown.escape_markdown(text))
    assert rendered_text == markdown.collapse_whitespace(text)
    assert tags <= {"p"}


@given(
    TEXT_STRATEGY,
    st.sampled_from(
        [markdown.escape_markdown, markdown.format_code, lambda text: markdown.format_link(f"x{text}", "a.md")]
    ),
)
def test_formatted_text_stays_within_table_cell(text, format_cell):
    page = HtmlDocument(markdown.render_html(f"| a | b |\n|---|---|\n| {format_cell(text)} | end |"))
    assert [tag for tag, _ in page.elements if tag not in ("code", "a")][-3:] == ["tr", "td", "td"]
    assert page.text.endswith(f"{markdown.collapse_whitespace(text)} end".strip())
    assert page.get_attribute_values("href") in ([], ["a.md"])


@given(TEXT_STRATEGY)
def test_code_block_cannot_be_closed_by_its_content(text):
    page = HtmlDocument(markdown.render_html(f"{markdown.format_code_block(text, 'sql')}\n\nafter"))
    assert [tag for tag, _ in page.elements] == ["pre", "code", "p"]


@given(TEXT_STRATEGY)
def test_formatted_message_renders_only_text_and_code(text):
    assert render_text_and_tags(f"Said: {markdown.format_message(text)}")[1] <= {"p", "code"}


def test_common_names_and_messages_need_no_escaping():
    assert markdown.escape_markdown("stg.order_lines (v2)") == "stg.order_lines (v2)"
    assert markdown.format_message("Give it under `connections`, or not.") == "Give it under `connections`, or not."


@pytest.mark.parametrize(
    "template",
    [
        "{{ name }}",
        "{% macro echo(x) %}{{ x }}{% endmacro %}{{ echo(name) }}",
        "{% set x %}{{ name }}{% endset %}{{ x }}",
        "{{ [name] | join }}",
    ],
)
def test_templates_escape_markdown_once(template):
    name = "<b>*a*_[b](c)"
    assert render_text_and_tags(create_page_environment().from_string(template).render(name=name)) == (name, {"p"})


def test_extract_plain_text_removes_permalinks():
    assert (
        markdown.extract_plain_text('<h2>Inputs<a class="headerlink" href="#i" title="Permanent link">&para;</a></h2>')
        == "Inputs"
    )
