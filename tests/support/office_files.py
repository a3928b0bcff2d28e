"""Writes and reads documents as plain values: text, or a list of rows for a spreadsheet."""

import zipfile
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pypdfium2

_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:{}:1.0"
_DECLARATIONS = " ".join(
    f'xmlns:{prefix}="{_NAMESPACE.format(prefix)}"' for prefix in ("office", "table", "text", "manifest")
)
_TABLE, _TEXT = (f"{{{_NAMESPACE.format(prefix)}}}" for prefix in ("table", "text"))


def write_document(path, content):
    """None creates a directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        path.mkdir()
    elif path.suffix == ".ods":
        rows = "".join(
            f"<table:table-row>{''.join(map(_format_cell, row))}</table:table-row>" for row in content
        )
        _write_package(path, "spreadsheet", f'<table:table table:name="Sheet1">{rows}</table:table>')
    elif path.suffix == ".odt":
        _write_package(
            path, "text", "".join(f"<text:p>{escape(line)}</text:p>" for line in content.split("\n"))
        )
    else:
        path.write_text(content, encoding="utf-8")


def read_document(path):
    if path.is_dir():
        return None
    if path.suffix == ".pdf":
        with pypdfium2.PdfDocument(path) as document:
            return "\n".join(
                line for page in document for line in page.get_textpage().get_text_range().splitlines()
            )
    if path.suffix not in (".ods", ".odt"):
        return path.read_text(encoding="utf-8")
    with zipfile.ZipFile(path) as package:
        root = ElementTree.fromstring(package.read("content.xml"))
    if path.suffix == ".odt":
        return "\n".join("".join(paragraph.itertext()) for paragraph in root.iter(f"{_TEXT}p"))
    return _strip_empty([_read_row(row) for row in root.iter(f"{_TABLE}table-row")])


def read_directory(directory):
    """Returns the content of every file under `directory` by relative path, without lock files."""
    paths = (path for path in directory.rglob("*") if not path.name.startswith("."))
    return {path.relative_to(directory).as_posix(): read_document(path) for path in paths}


def _format_cell(text):
    is_number = text.replace(".", "", 1).isdigit()
    attributes = f'office:value-type="float" office:value="{text}"' if is_number else ""
    return f"<table:table-cell {attributes}>{text and f'<text:p>{escape(text)}</text:p>'}</table:table-cell>"


def _write_package(path, kind, body):
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    entries = "".join(
        f'<manifest:file-entry manifest:full-path="{name}" manifest:media-type="{entry_type}"/>'
        for name, entry_type in (("/", media_type), ("content.xml", "text/xml"))
    )
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("mimetype", media_type)
        package.writestr(
            "META-INF/manifest.xml",
            f'<manifest:manifest {_DECLARATIONS} manifest:version="1.2">{entries}</manifest:manifest>',
        )
        package.writestr(
            "content.xml",
            f'<office:document-content {_DECLARATIONS} office:version="1.2"><office:body>'
            f"<office:{kind}>{body}</office:{kind}></office:body></office:document-content>",
        )


def _read_row(row):
    texts = []
    for cell in row:
        texts += ["".join(cell.itertext())] * int(cell.get(f"{_TABLE}number-columns-repeated", 1))
    return _strip_empty(texts)


def _strip_empty(items):
    while items and not items[-1]:
        items.pop()
    return items
