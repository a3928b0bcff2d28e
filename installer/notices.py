"""Builds the third-party notices from the licence metadata of every bundled package."""

import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from installer.product import INSTALLER_DIRECTORY, NAME, VERSION

_LICENCE_FILE = re.compile(r"licen[sc]e|copying|notice|authors", re.IGNORECASE)
_GPL = re.compile(r"(?<!L)GPL|(?<!Lesser )General Public License")
_INTRODUCTION = f"""\
{NAME} {VERSION} includes the software below, unchanged, each part under its own licence.

The source of each Python package is at https://pypi.org/project/NAME/VERSION/#files.

Qt, PySide6 and Shiboken are used under the GNU LGPL, version 3, whose text is at the end. They are
copyright The Qt Company Ltd. and other contributors. Their source is at https://download.qt.io/official_releases/,
and the notices of the code inside Qt are at https://doc.qt.io/qt-6/licenses-used-in-qt.html.

Libraries under the LGPL are separate files in the installed folder, and you may replace them."""


def get_licence(package: metadata.Distribution) -> str:
    fields = package.metadata
    classifiers = [line for line in fields.get_all("Classifier") or () if line.startswith("License ::")]
    candidates = [
        *(fields.get_all("License-Expression") or ()),
        " OR ".join(line.rpartition(" :: ")[2] for line in classifiers),
        *(text.strip().partition("\n")[0] for text in fields.get_all("License") or ()),
    ]
    return next(filter(None, candidates), "")


def validate_licence(package: metadata.Distribution) -> None:
    licence = get_licence(package)
    if not licence and not any(_read_licence_texts(package)):
        sys.exit(f"{package.name} states no licence, so it cannot be shipped.")
    if all(_GPL.search(alternative) for alternative in licence.split(" OR ")):
        sys.exit(f"{package.name} is under {licence}, so it cannot be shipped with {NAME}.")


def build_notices(packages: Iterable[metadata.Distribution], system_libraries: Iterable[str]) -> str:
    sections = [
        _INTRODUCTION,
        _format_section(f"Python {platform.python_version()}", [_read_python_licence()]),
    ]
    for package in packages:
        validate_licence(package)
        sections.append(_format_package(package))
    sections.append(
        _format_package(metadata.distribution("pyinstaller"))
    )  # its bootloader has a GPL exception
    for name in sorted({_find_debian_package(library) for library in system_libraries}):
        sections.append(_format_section(name, [_read_text(Path("/usr/share/doc", name, "copyright"))]))
    sections += (
        _format_section(path.stem, [_read_text(path)])
        for path in sorted((INSTALLER_DIRECTORY / "licences").iterdir())
    )
    return "\n\n".join(sections) + "\n"


def _format_package(package: metadata.Distribution) -> str:
    author_fields = (package.metadata.get_all(field) for field in ("Author", "Author-email"))
    credit = [f"By {', '.join(names)}" for names in author_fields if names][:1]
    title = f"{package.name} {package.version}: {get_licence(package) or 'see below'}"
    return _format_section(title, list(dict.fromkeys(_read_licence_texts(package))) or credit)


def _read_licence_texts(package: metadata.Distribution) -> Iterator[str]:
    for file in package.files or ():
        is_code = file.suffix in (".py", ".pyc", ".pyi", ".js", ".json")
        if not is_code and ("licenses" in file.parts or _LICENCE_FILE.search(file.name)):
            yield _read_text(Path(file.locate()))
    yield from (text for text in package.metadata.get_all("License") or () if "\n" in text.strip())


def _read_python_licence() -> str:
    for directory in (sysconfig.get_path("stdlib"), sys.base_prefix):
        for path in Path(directory).glob("LICENSE*.txt"):
            return _read_text(path)
    sys.exit("This Python has no LICENSE.txt. Build with one from python.org or `uv python install`.")


def _find_debian_package(library: str) -> str:
    owner = subprocess.check_output(["dpkg-query", "--search", f"*/{Path(library).name}"], text=True)
    return owner.partition(":")[0]


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()


def _format_section(title: str, texts: list[str]) -> str:
    return "\n\n".join([f"{'=' * 100}\n{title}\n{'=' * 100}", *texts])
