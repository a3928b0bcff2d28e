import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.ui.widgets.markdown import render_html
from app.ui.widgets.rich_text import RichText

TAGS = "p|br|hr|h3|h4|ul|ol|li|em|strong|s|code|pre|blockquote|table|thead|tbody|tr|th|td|a"
ALLOWED_TAG_PATTERN = rf'</?({TAGS})( (start|align)="\w+"| href="(?i:https?://|mailto:)[^"<>]*")?>'
MARKDOWN_TOKENS = [*"*_`[]()!<>|#\n \\&\"'~a", "1. ", "- ", "```", "|-|-|\n", "](", "!["]
MARKDOWN_TOKENS += ["http://a.example/", "file:///a", "<img src=x>"]


def extract_text(markdown):
    return unescape(re.sub(r"(<[^>]*>)+", "¦", render_html(markdown))).strip("¦")


def test_common_markdown_is_rendered():
    assert render_html("**Tea** and *milk*, `a<b`\nnext") == (
        "<p><strong>Tea</strong> and <em>milk</em>, <code>a&lt;b</code><br>next</p>"
    )
    assert render_html("3. a\n4. b") == '<ol start="3"><li>a</li><li>b</li></ol>'
    assert '<td align="right">1</td>' in render_html("| n |\n|--:|\n| 1 |")
    assert render_html("是**茶**。") == "<p>是<strong>茶</strong>。</p>"


@pytest.mark.parametrize(
    "text",
    [
        r"C:\Users\me\.config\_new\*.txt and \\server\share",
        "2*3*4 = 24",
        "__init__.py and snake_case_name",
        "src/*.py and tests/*.py",
        "a=1&copy;b &lt;",
        "[1]: https",
        "<b>bold</b> <img src='x.png'> <!-- hidden -->",
        "[run](file:///bin/sh) [x](javascript:alert(1)) ![y](/etc/passwd)",
    ],
)
def test_markup_like_text_is_preserved(text):
    assert extract_text(text) == text


def test_table_preserves_extra_cells_and_following_text():
    table = "| a | b |\n|---|---|\n| 1 | 2 |\n"
    assert render_html(table + "Downloaded: x").endswith("</table><p>Downloaded: x</p>")
    assert extract_text(table + "| 3 | 4 | 5 |").endswith("| 3 | 4 | 5 |")


def test_links_show_host_and_images_become_links():
    assert extract_text("[bank.com](https://bank.com@other.example/x)") == "bank.com¦ (other.example)"
    assert (
        render_html("![cat](https://a.example/c.png)")
        == '<p><a href="https://a.example/c.png">cat</a> (a.example)</p>'
    )
    urls = re.findall(r'href="(.*?)"', render_html("See (https://a.example/x), https://a.example/T_(x)."))
    assert urls == ["https://a.example/x", "https://a.example/T_(x)"]


@given(st.lists(st.sampled_from(MARKDOWN_TOKENS), max_size=40).map("".join))
def test_output_contains_only_allowed_tags(text):
    assert "<" not in re.sub(ALLOWED_TAG_PATTERN, "", render_html(text))


def test_only_web_and_mail_links_open(qtbot, monkeypatch):
    qtbot.addWidget(widget := RichText("Reply"))
    monkeypatch.setattr(QDesktopServices, "openUrl", (opened := []).append)
    for url in ("file:///bin/sh", "https://a.example/", "smb://host/x"):
        widget.anchorClicked.emit(QUrl(url))
    assert opened == [QUrl("https://a.example/")]
