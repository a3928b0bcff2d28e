import ast
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QLocale

from app.ui import translation
from app.ui.translation import tr

SOURCES = sorted(Path(translation.__file__).parent.rglob("*.py"))


def run_linguist_tool(tool, *arguments):
    program = Path(sys.executable).with_name(f"pyside6-{tool}")
    subprocess.run([program, *arguments], check=True, capture_output=True)


@pytest.fixture
def polish_catalog(tmp_path, monkeypatch):
    monkeypatch.setattr(translation, "TRANSLATIONS_DIRECTORY", tmp_path)
    original_locale = QLocale()
    QLocale.setDefault(QLocale("pl_PL"))
    translation.get_translator.cache_clear()
    yield tmp_path / "deskhand_pl.ts"
    QLocale.setDefault(original_locale)
    translation.get_translator.cache_clear()


def test_english_needs_no_catalogue():
    assert [tr("%n step(s)", "", count) for count in (0, 1, 2)] == ["0 steps", "1 step", "2 steps"]
    assert tr("100%n(s)") == "100%n(s)"


def test_extracted_strings_are_translated(polish_catalog, tmp_path):
    (source := tmp_path / "sample.py").write_text(
        'class Pane:\n    a = tr("Save…")\ntr("%n step(s)", "", count)\ntr("Left out")\n', encoding="utf-8"
    )
    run_linguist_tool("lupdate", source, "-ts", polish_catalog)
    tree = ElementTree.parse(polish_catalog)
    save, steps, _ = tree.iter("translation")
    save.text = "Zapisz…"
    for form, text in zip(steps, ["%n krok", "%n kroki", "%n kroków"], strict=True):
        form.text = text
    tree.write(polish_catalog, encoding="utf-8")
    run_linguist_tool("lrelease", polish_catalog)
    assert (tr("Save…"), tr("Left out")) == ("Zapisz…", "Left out")
    assert [tr("%n step(s)", "", count) for count in (1, 2, 5)] == ["1 krok", "2 kroki", "5 kroków"]


def test_lupdate_finds_every_marked_text(tmp_path):
    marked = {
        getattr(node.args[0], "value", f"{source.name}:{node.lineno} is not a literal")
        for source in SOURCES
        for node in ast.walk(ast.parse(source.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tr"
    }
    run_linguist_tool("lupdate", *SOURCES, "-ts", tmp_path / "all.ts")
    assert (
        marked - {element.text for element in ElementTree.parse(tmp_path / "all.ts").iter("source")} == set()
    )
