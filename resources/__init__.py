"""Loads the files that ship with Deskhand: prompts, icons and the in-page scripts."""

from functools import cache
from pathlib import Path
from string import Template

DIRECTORY = Path(__file__).parent


@cache
def read_text(name: str) -> str:
    return (DIRECTORY / name).read_text(encoding="utf-8")


def render_prompt(name: str, /, **values: object) -> str:
    return Template(read_text(f"prompts/{name}.md")).substitute(values).strip()
