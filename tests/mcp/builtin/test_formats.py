from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from PIL import Image

from app.mcp.knowledge.parsers.document import MAX_CHUNK_CHARS, ParsedDocument
from app.mcp.knowledge.parsers.worker import parse_document
from app.protocol.errors import InvalidInputError

SAMPLES = Path(__file__).with_name("samples")


def parse_outline(path):
    return [(passage.heading, passage.place, passage.text) for passage in parse_document(path)]


@pytest.mark.parametrize("transform_text", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_markdown_headings_anchors_and_links_are_extracted(create_file, directory, transform_text):
    text = (
        "---\ntag: a\n---\n# Top\n## Use `it`\n```\n# code\n```\n- [x](<b c.md#y>) [[Note#A B|n]]\n## Bare\n"
    )
    passages = parse_document(file := create_file("a.md", transform_text(text)))
    assert [(p.heading, p.place) for p in passages] == [
        ("", "line 2"),
        ("Top > Use it", "line 6"),
        ("Top > Bare", "line 10"),
    ]
    assert "# code" in parse_outline(file)[1][2] and "use-it" in passages[1].anchors
    assert passages[1].edges == [("link", str(directory / "b c.md"), "y"), ("wiki", "note", "a-b")]


def test_underlined_headings_in_plain_text(create_file):
    file = create_file("a.txt", "====\nBook\n====\n\nIntro\n\nPart\n----\nBody\n\n-----\n\nMore")
    assert parse_outline(file) == [
        ("Book", "line 5", "Intro"),
        ("Book > Part", "line 9", "Body\n\n-----\n\nMore"),
    ]


def test_html_parser_extracts_only_content(create_file):
    page = """<title>T</title><nav>Menu</nav><script>code()</script><h1 id=a>Caf<b>é</b><a href=#a>¶</a></h1>
    One <!-- no --><i>two</i><br>three<pre>x\n  y</pre><table><tr><td>1<td>2</table>
    <h2 id=b><div>Next</div></h2>z"""
    assert parse_outline(create_file("a.html", page)) == [
        ("Café", "#a", "One two\nthree\nx\n  y\n1 2"),
        ("Café > Next", "#b", "z"),
    ]


@pytest.mark.parametrize(
    ("encoding", "head"), [("gbk", "<meta charset=gb2312>"), ("utf-16", ""), ("utf-8-sig", "")]
)
def test_html_is_read_in_the_encoding_that_it_declares(create_file, encoding, head):
    assert parse_outline(create_file("a.html", f"{head}</html><p>你好喆".encode(encoding))) == [
        ("", "", "你好喆")
    ]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("utf-8", "Café 你好"), ("cp1252", "Le café est déjà prêt"), ("cp1251", "Счёт оплачен полностью")],
)
def test_html_without_a_declaration_is_decoded_as_in_a_browser(create_file, encoding, text):
    assert parse_outline(create_file("a.html", f"<p>{text}".encode(encoding))) == [("", "", text)]


def test_html_that_contradicts_its_declared_encoding_is_refused(create_file):
    with pytest.raises(InvalidInputError, match="not UTF-8"):
        parse_document(create_file("a.html", "<meta charset=utf-8><p>Café".encode("cp1252")))


def test_docx_passages_are_extracted():
    assert [(heading, text) for heading, _, text in parse_outline(SAMPLES / "handbook.docx")] == [
        ("Handbook > Leave", "Staff get thirty days of leave.\nCity | Days\nZürich | 32"),
        ("Handbook > Travel", "Take the train. 出差请坐火车。"),
    ]


def test_pdf_passages_are_extracted():
    passages = parse_outline(SAMPLES / "handbook.pdf")
    assert any(h == "Handbook > Leave" and p == "page 1" and "thirty days" in text for h, p, text in passages)
    assert passages[-1][:2] == ("Handbook > Travel", "page 2") and "Take the train." in passages[-1][2]


async def test_read_file_parses_documents(harness, create_file):
    create_file("a.pdf", (SAMPLES / "handbook.pdf").read_bytes())
    assert "[page 2, Handbook > Travel]" in await harness.call_tool("read_file", path="a.pdf")


def test_python_source_is_split_at_definitions(create_file):
    file = create_file("a.py", "import os\n\n@mark\nclass A:\n    def f(self):\n        pass\n\nX = 1\n")
    assert [entry[:2] for entry in parse_outline(file)] == [
        ("", "line 1"),
        ("A", "line 3"),
        ("A > f", "line 5"),
        ("", "line 8"),
    ]
    assert parse_outline(create_file("b.py", "def broken(:")) == [("", "line 1", "def broken(:")]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("a.pdf", b"%PDF-1.4 cut", "damaged"),
        ("a.docx", b"PK", "damaged"),
        ("a.txt", "Grüße".encode("cp1252"), "not UTF-8"),
        ("a.md", b"a\0b", "null"),
        ("a.js", b"x=1;" * 9000, "minified"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unparsable_file_error_names_the_cause(create_file, name, content, expected_error):
    with pytest.raises(InvalidInputError, match=expected_error):
        parse_document(create_file(name, content))


def test_deeply_nested_html_is_parsed_completely_or_rejected(create_file):
    page = create_file("a.html", b"<div>" * 3000 + b"deep")
    if etree.LIBXML_VERSION < (2, 13):  # as in lxml for Windows, which has no limit
        assert [entry[2] for entry in parse_outline(page)] == ["deep"]
    else:
        with pytest.raises(InvalidInputError, match="to its end"):
            parse_document(page)


def test_scanned_pdf_is_reported_as_having_no_text(directory):
    Image.new("L", (50, 50)).save(directory / "scan.pdf")
    with pytest.raises(InvalidInputError, match="OCR"):
        parse_document(directory / "scan.pdf")


@given(st.lists(st.tuples(st.text("ab 。\n", max_size=8), st.integers(1, 700)), max_size=6))
def test_passage_splitting_loses_no_text(runs):
    document, blocks = ParsedDocument(Path("a.txt")), [text * times for text, times in runs]
    for block in blocks:
        document.add_text(block, "line 1")
    texts = [passage.text for passage in document.finish_chunks()]
    assert "".join("".join(texts).split()) == "".join("".join(blocks).split())
    assert all(0 < len(text) <= MAX_CHUNK_CHARS + 1 for text in texts)
