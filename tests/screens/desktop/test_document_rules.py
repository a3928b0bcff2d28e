"""The rules behind open_file, document identity, field labels and file manager approvals."""

import os
import sys
from pathlib import Path

import pytest

from app.loop.tool import ToolError
from app.screens import risk
from app.screens.desktop.cell_range import format_cell, parse_range
from app.screens.desktop.documents import DocumentResolver
from app.screens.desktop.field_labels import label_fields
from app.screens.desktop.openable_files import is_granted, is_path_mentioned, resolve_document
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityNode, AccessibilityTree
from app.screens.keys import parse_chord
from app.screens.screen import Target
from app.screens.snapshot import Element

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX paths and permissions")
BOX = (0, 0, 800, 600)


@pytest.fixture
def resolve(tmp_path):
    (tmp_path / "data").mkdir()
    return lambda path: resolve_document(str(path), [tmp_path], tmp_path / "data")


@pytest.mark.parametrize(
    ("name", "content", "mode"),
    [
        *((name, b"text", 0o644) for name in ("a.sh", "a.py", "a.desktop", "a.LNK", "a.pdf.exe", "a.bat. ")),
        ("notes.txt", b"#!/bin/sh\n", 0o644),
        ("photo.png", b"\x7fELF\x02", 0o644),
        ("photo.png", b"MZ\x90\x00", 0o644),
        ("invoice.pdf", b"# note\n\n[Desktop Entry]\nExec=true", 0o644),
        ("tool", b"true\n", 0o755),
    ],
)
def test_runnable_file_and_a_link_to_it_are_refused(resolve, tmp_path, name, content, mode):
    (file := tmp_path / name).write_bytes(content)
    file.chmod(mode)
    (link := tmp_path / "link.odt").symlink_to(file)
    for path in (file, link):
        with pytest.raises(ToolError, match="never runs one"):
            resolve(path)


@pytest.mark.parametrize(
    ("name", "mode"), [("codes.csv", 0o644), ("on a stick.csv", 0o777), ("README", 0o644), ("-x.txt", 0o644)]
)
def test_document_resolves_by_its_absolute_or_granted_relative_path(resolve, tmp_path, name, mode):
    (file := tmp_path / name).write_text("MZ,Mozambique\n")
    file.chmod(mode)
    assert resolve(file) == resolve(name) == file


def test_other_paths_are_refused_with_their_cause(resolve, tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    (tmp_path / "Tool.app/Contents/MacOS").mkdir(parents=True)
    (tmp_path / "shortcut").symlink_to(tmp_path / "data")
    (tmp_path / "example.com").mkdir()
    assert resolve("example.com") == tmp_path / "example.com"
    for path, cause in (
        ("pipe.txt", "not an ordinary file"),
        ("Tool.app", "never runs one"),
        ("shortcut", "own folder"),
        (tmp_path / "missing.txt", "No such file"),
        ("https://example.com/a.pdf", "full path"),
        ("", "full path"),
        ("/a\0b", "Cannot open"),
    ):
        with pytest.raises(ToolError, match=cause):
            resolve(path)


def test_link_out_of_a_granted_directory_is_not_granted(resolve, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    for file in (tmp_path / "outside.txt", granted / "inside.txt"):
        file.touch()
    (granted / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert is_granted(resolve(granted / "inside.txt"), [granted])
    assert not is_granted(resolve(granted / "link.txt"), [granted])


@pytest.mark.parametrize(
    ("path", "message", "expected"),
    [
        ("/srv/a/plan.odt", "Open /srv/a/plan.odt.", True),
        ("/srv/a/plan.odt", 'Open "plan.odt" please', True),
        ("/srv/a/plan.odt", "打开/srv/a/plan.odt并保存", True),
        ("/srv/a/my plan.odt", "Edit a/my plan.odt", True),
        ("~/plan.odt", "Open ~/plan.odt", True),
        ("/srv/a", "Tidy /srv/a/", True),
        ("/srv/a/plan.odt", "Open /srv/b/plan.odt", False),
        ("/srv/a/plan.odt", "Open old-plan.odt and plan.odt.bak", False),
        ("/srv/a/plan.odt", "Look in /srv/a", False),
        ("/srv/a", "Open /srv/a/plan.odt", False),
        ("/srv/config", "Change the config", False),
    ],
)
def test_path_is_mentioned_only_as_a_whole(path, message, expected):
    assert is_path_mentioned(Path(path).expanduser(), [message]) is expected


@pytest.mark.parametrize(
    "title",
    ["{path}", "*{path} - Mousepad", "{path} [Read Only] - Mousepad", "{name} ({directory}) - gedit"],
)
def test_title_states_the_document_of_a_window_and_its_dialog(tmp_path, title):
    (tmp_path / "a").touch()
    (file := tmp_path / "a - b (1).txt").touch()
    window = Window(
        1, os.getpid(), "editor", title.format(path=file, name=file.name, directory=tmp_path), BOX
    )
    other = Window(2, os.getpid(), "editor", "Untitled", BOX)
    dialog = Window(3, os.getpid(), "editor", "Find", BOX, "dialog", owner_id=1)
    windows = [dialog, other, window]
    assert [DocumentResolver().find_document(one, windows) for one in windows] == [file, None, file]


def test_two_open_files_of_one_name_are_unknown_until_one_is_identified(tmp_path):
    paths = [tmp_path / directory / "letter.odt" for directory in "ab"]
    windows = [Window(number, os.getpid(), "soffice", "letter.odt - Writer", BOX) for number in (1, 2)]
    for path in paths:
        path.parent.mkdir()
    with paths[0].open("w"), paths[1].open("w"):
        resolver = DocumentResolver()
        assert resolver.find_document(windows[0], windows) is None
        resolver.remember_document(windows[1], paths[1])
        assert [resolver.find_document(window, windows) for window in windows] == paths


def test_cell_addresses_round_trip():
    assert parse_range("$c$20:a1") == ((0, 0), (19, 2))
    assert [format_cell(*parse_range(name)[0]) for name in ("Z9", "AA1", "XFD3")] == ["Z9", "AA1", "XFD3"]
    for text in ("", "A0", "A", "A1:", "A1:B2:C3", "Sheet2.A1"):
        with pytest.raises(ToolError, match="not a cell or range"):
            parse_range(text)


def test_unnamed_field_takes_the_label_to_its_left_or_above():
    def build_node(name, box, **options):
        return AccessibilityNode(box, "text" if name else "textbox", name, box, **options)

    tree = AccessibilityTree(
        [
            build_node("City:", (0, 5, 60, 25)),
            build_node("", (90, 0, 200, 30)),
            build_node("", (210, 0, 300, 30)),  # its left neighbour is a field
            build_node("Password", (0, 60, 80, 80)),
            build_node("", (0, 84, 200, 110), value="●●●"),
            build_node("You are using the root account.", (0, 150, 400, 170)),
            build_node("", (0, 172, 800, 600), multiline=True),
        ]
    )
    label_fields(tree, None)
    fields = [(node.name, node.value, node.is_password) for node in tree.nodes if node.role == "textbox"]
    assert fields == [("City:", "", False), ("", "", False), ("Password", "", True), ("", "", False)]


def test_file_manager_never_describes_a_move_as_sending():
    def build_target(role, name, **options):
        return Target(Element(1, role, name), "thunar", native=True, file_manager=True, **options)

    assert risk.classify_key_press(build_target("table", ""), parse_chord("ctrl+v")) == "change"
    assert risk.classify_click(build_target("menuitem", "Send To")) is None
    assert risk.classify_click(build_target("button", "OK", dialog='Rename "send me.txt"')) is None
    assert risk.classify_drop(build_target("cell", "To send")) is None
    assert risk.classify_drop(build_target("cell", "Trash")) == "delete"
    assert risk.classify_click(build_target("menuitem", "Move to Trash")) == "delete"
