"""Marks UI strings for translation, and translates them into the user's language."""

from functools import cache
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QLibraryInfo, QLocale, QTranslator

import resources

TRANSLATIONS_DIRECTORY = resources.DIRECTORY / "translations"


def tr(text: str, disambiguation: str = "", count: int = -1, /) -> str:
    """Translate `text`, which must be a literal so that lupdate finds it. Apply `.format` to the result.

    `disambiguation` separates two meanings of one text. For plurals, write `tr("%n step(s)", "", count)`.
    """
    translated = get_translator().translate("", text, disambiguation, count)
    if count < 0:
        return translated or text
    english = text.replace("(s)", "" if count == 1 else "s")
    return (translated or english).replace("%n", QLocale().toString(count))


@cache
def get_translator() -> QTranslator:
    """Load the translator on first use, so that `tr` also works in module-level constants."""
    return _load_translator("deskhand", TRANSLATIONS_DIRECTORY)


def install_qt_translator(application: QCoreApplication) -> None:
    """Translate Qt's own dialogs and set the layout direction, if Deskhand has the user's language."""
    if not get_translator().isEmpty():
        qt = _load_translator("qtbase", Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.TranslationsPath)))
        qt.setParent(application)
        application.installTranslator(qt)


def _load_translator(name: str, directory: Path) -> QTranslator:
    translator = QTranslator()
    translator.load(QLocale(), name, "_", str(directory))
    return translator
