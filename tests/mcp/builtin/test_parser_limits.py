"""Documents that exceed a parser limit are refused, and the other documents are still read."""

import asyncio
import io
import zipfile
import zlib

import psutil
import pytest

from app.mcp.knowledge.parsers import process as parser
from app.mcp.knowledge.parsers.process import ParserProcess
from app.mcp.knowledge.parsers.worker import parse_document
from app.protocol.errors import SizeLimitError


def build_docx(paragraph_count):
    buffer = io.BytesIO()
    body = b"<w:p/>" * paragraph_count
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(
            "word/document.xml", b'<w:document xmlns:w="urn:w"><w:body>%s</w:body></w:document>' % body
        )
    return buffer.getvalue()


def build_pdf(content):
    """Return a one-page PDF whose font maps `~` to U+1D400, outside the Basic Multilingual Plane."""
    data = zlib.compress(content)
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 600 800]>>",
        b"<</Type/Page/Parent 2 0 R/Contents 5 0 R/Resources<</Font<</F 4 0 R>>>>>>",
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding<</Differences[126/u1D400]>>>>",
        b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(data), data),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % entry for entry in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


OVERSIZED_DOCUMENTS = {
    "a.pdf": lambda: build_pdf(b"BT /F 9 Tf (a) Tj ET\n" * 1_000_000),
    "a.html": lambda: b"<p></p>" * 3_000_000,
    "a.md": lambda: b"- a\n" * 1_000_000,
    "a.py": lambda: b"a=1\n" * 1_000_000,
    "a.txt": lambda: b"ab\n" * 5_000_000,
}


def list_worker_processes():
    return [child for child in psutil.Process().children() if parser.COMMAND[-1] in child.cmdline()]


async def test_docx_with_millions_of_paragraphs_is_refused_by_indexer_and_read_file(harness, create_file):
    create_file("a.docx", build_docx(10_000_000))
    create_file("b.md", "The invoice is overdue.")
    expected = "a.docx was refused: parsing it exceeds the memory limit of 512 MB."
    assert "overdue" in await harness.call_tool("query_documents", query="invoice")
    assert expected in str((await harness.servers.knowledge.get_status()).skipped)
    assert expected in await harness.call_expecting_error("read_file", path="a.docx")


@pytest.mark.parametrize("name", OVERSIZED_DOCUMENTS)
async def test_memory_limit_applies_to_each_format(create_file, monkeypatch, name):
    monkeypatch.setattr(parser, "MAX_MEMORY_BYTES", 128 << 20)
    async with ParserProcess() as document_parser:
        with pytest.raises(SizeLimitError, match=rf"{name} was refused.*memory limit of 128 MB"):
            await document_parser.parse_document(create_file(name, OVERSIZED_DOCUMENTS[name]()))
        assert not list_worker_processes()


async def test_parser_restarts_after_timeout(create_file, monkeypatch):
    async with ParserProcess() as document_parser:
        with (
            monkeypatch.context() as patch,
            pytest.raises(SizeLimitError, match=r"time limit of 0\.1 seconds"),
        ):
            patch.setattr(parser, "TIMEOUT_SECONDS", 0.1)
            await document_parser.parse_document(create_file("a.md", OVERSIZED_DOCUMENTS["a.md"]()))
        assert [
            passage.text for passage in await document_parser.parse_document(create_file("b.md", "Next"))
        ] == ["Next"]


@pytest.mark.parametrize("anchor_length", [5_000, 50_000], ids=["many lines", "one line"])
async def test_output_limit_protects_the_app_process(create_file, monkeypatch, anchor_length):
    """Each passage repeats the anchor, so the output is far larger than the worker's memory use."""
    monkeypatch.setattr(parser, "MAX_OUTPUT_BYTES", 1 << 20)
    path = create_file("a.html", f"<p id={'a' * anchor_length}>{'word ' * 100_000}")
    async with ParserProcess() as document_parser:
        with pytest.raises(SizeLimitError, match="text exceeds the limit of 1 MB"):
            await document_parser.parse_document(path)


async def test_cancellation_kills_the_worker(create_file):
    async with ParserProcess() as document_parser:
        await document_parser.parse_document(create_file("b.md", "Start the worker"))
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1):
                await document_parser.parse_document(create_file("a.md", OVERSIZED_DOCUMENTS["a.md"]()))
        assert not list_worker_processes()


def test_pdf_text_keeps_supplementary_characters_and_text_past_the_page_edge(create_file):
    content = b"BT /F 12 Tf 50 700 Td (Let ~ be) Tj 0 -14 Td (a set) Tj 600 -14 Td (clipped) Tj ET"
    [passage] = parse_document(create_file("a.pdf", build_pdf(content)))
    assert passage.text == "Let \U0001d400 be\na set\nclipped"
