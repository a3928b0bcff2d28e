"""Maps file names to the document types that can be indexed."""

from typing import Literal

FileType = Literal["markdown", "text", "html", "pdf", "docx", "python", "code"]

_SUFFIXES: dict[FileType, str] = {
    "markdown": "md markdown mdx",
    "text": "txt text rst adoc org tex csv tsv",
    "html": "html htm xhtml",
    "pdf": "pdf",
    "docx": "docx",
    "python": "py pyi pyw",
    "code": """c h cc cpp cxx hpp cs m mm go rs java kt kts scala swift dart js jsx mjs cjs ts tsx vue svelte
        css scss rb php pl lua r jl ex exs erl hs ml clj zig sh bash zsh ps1 bat sql proto toml yaml yml""",
}
_TYPES_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_TYPES_BY_NAME: dict[str, FileType] = {
    "readme": "text",
    "changelog": "text",
    "makefile": "code",
    "dockerfile": "code",
}


def get_file_type(name: str) -> FileType | None:
    _, dot, suffix = name.lower().rpartition(".")
    return (_TYPES_BY_SUFFIX if dot else _TYPES_BY_NAME).get(suffix)
