"""The process that parses documents, so that a slow or crashing parser cannot stall or end the app."""

from collections.abc import Callable
from pathlib import Path

from app.mcp.knowledge.file_types import FileType, get_file_type
from app.mcp.knowledge.parsers import html_pages, markdown, office, source_code
from app.mcp.knowledge.parsers.document import Chunk, ParsedDocument
from app.protocol.errors import InvalidInputError
from app.system.file_reading import translate_os_errors
from app.system.parser_worker import serve_requests

_PARSERS: dict[FileType, Callable[[ParsedDocument], None]] = {
    "markdown": markdown.parse_markdown,
    "text": markdown.parse_plain_text,
    "html": html_pages.parse_html,
    "pdf": office.parse_pdf,
    "docx": office.parse_docx,
    "python": source_code.parse_python,
    "code": source_code.parse_source,
}


def parse_document(path: Path) -> list[Chunk]:
    if not (file_type := get_file_type(path.name)):
        raise InvalidInputError(f"{path} is not a kind of document that Deskhand reads.")
    document = ParsedDocument(path)
    with translate_os_errors(f"read {path}"):
        _PARSERS[file_type](document)
    return document.finish_chunks()


def main() -> None:
    serve_requests(parse_document)


if __name__ == "__main__":
    main()
