"""Window identification and approvals, on elements with the structure that xa11y gives on each platform."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from app.screens import risk
from app.screens.desktop import accessibility, macos_windows
from app.screens.desktop.applications import is_command_runner
from app.screens.desktop.data_directory_guard import DataDirectoryGuard
from app.screens.desktop.snapshot_builder import build_target, find_node_at
from app.screens.desktop.system import Window
from app.screens.desktop.window_reader import WindowState
from app.screens.keys import parse_chord
from app.system.paths import AppPaths

MAIN_BOX, CHOOSER_BOX, ALERT_BOX = (0, 30, 1200, 900), (200, 100, 1000, 800), (400, 300, 800, 500)
BUTTON_POINT = (740, 470)


@dataclass
class FakeElement:
    role: str
    name: str | None
    box: tuple
    child_elements: list = field(default_factory=list)
    stable_id: str | None = None
    active: bool = False
    raw: dict = field(default_factory=dict)
    visible = enabled = True
    modal = selected = focused = editable = False
    value = description = checked = expanded = minimized = None

    @property
    def bounds(self):
        left, top, right, bottom = self.box
        return SimpleNamespace(x=left, y=top, width=right - left, height=bottom - top)

    def children(self):
        return self.child_elements

    def activate(self):
        self.active = True


def build_alert(role, name, button_name, **attributes):
    children = [
        FakeElement("static_text", "a.txt already exists. Do you want to replace it?", (420, 350, 780, 400)),
        FakeElement("button", button_name, (700, 455, 780, 485)),
    ]
    return FakeElement(role, name, ALERT_BOX, children, **attributes)


@pytest.fixture
def install_app(monkeypatch):
    def install_elements(platform, top_levels, owned_dialogs=()):
        windows = [element for element in (*top_levels, *owned_dialogs) if element.role != "alert"]
        app = SimpleNamespace(name="editor", pid=7, children=lambda: top_levels, windows=lambda: windows)
        menu_bar = SimpleNamespace(children=lambda: [FakeElement("menu_item", "File", (50, 0, 90, 24))])
        library = SimpleNamespace(
            App=SimpleNamespace(by_pid=lambda pid, timeout: app, list=lambda: [app]),
            ShellSurface=SimpleNamespace(by_kind=lambda kind, timeout: menu_bar),
            XA11yError=accessibility.xa11y.XA11yError,
            Element=FakeElement,
        )
        monkeypatch.setattr(accessibility, "xa11y", library)
        monkeypatch.setattr(accessibility, "sys", SimpleNamespace(platform=platform))

    return install_elements


def build_windows(kind="dialog"):
    return [
        Window(0x30, 7, "editor", "Save", ALERT_BOX, kind),
        Window(0x20, 7, "editor", "Save", CHOOSER_BOX, kind),
        Window(0x10, 7, "editor", "Untitled", MAIN_BOX),
    ]


def classify_inputs(windows, keys=("enter", "space", "alt+y", "y")):
    """Return the set of risk kinds of a click on BUTTON_POINT, typed text and `keys` in the first window."""
    front = windows[0]
    state = WindowState(
        windows, front, accessibility.read_tree(front, windows, [], None, None, complete=False)
    )
    focus = build_target(state.tree.focused_node, state, front)
    assert not any(risk.classify_key_press(focus, parse_chord(key)) for key in ("escape", "tab", "down"))
    return {
        risk.classify_click(build_target(find_node_at(state, BUTTON_POINT), state, front, BUTTON_POINT)),
        risk.classify_cursor_typing(focus, "y"),
        *(risk.classify_key_press(focus, parse_chord(key)) for key in keys),
    }


def test_owned_dialog_on_windows_needs_overwrite_approval(install_app):
    alert = build_alert("dialog", "Save", "Yes", stable_id="hwnd:0x30", active=True)
    chooser = FakeElement("dialog", "Save", CHOOSER_BOX, [alert], "hwnd:0x20")
    install_app(
        "win32", [FakeElement("window", "Untitled", MAIN_BOX, [chooser], "hwnd:0x10")], [chooser, alert]
    )
    assert classify_inputs(build_windows()) == {"overwrite"}


@pytest.mark.parametrize("is_owner_active", [True, False])
def test_nested_sheet_on_macos_needs_overwrite_approval(install_app, is_owner_active):
    chooser = FakeElement("dialog", None, CHOOSER_BOX, [build_alert("dialog", None, "Replace")])
    install_app("darwin", [FakeElement("window", "Untitled", MAIN_BOX, [chooser], active=is_owner_active)])
    assert classify_inputs(build_windows("normal")) == {"overwrite"}


def test_activating_a_sheet_activates_its_owner(install_app):
    owner = FakeElement("window", "Untitled", MAIN_BOX, [build_alert("dialog", None, "Replace")])
    install_app("darwin", [FakeElement("window", "Other", (0, 30, 300, 300), active=True), owner])
    accessibility.activate_window(build_windows()[0], build_windows())
    assert owner.active


@pytest.mark.parametrize("active_role", ["alert", "dialog", None])
def test_alert_is_not_confused_with_a_chooser_of_the_same_title(install_app, active_role):
    chooser = FakeElement("dialog", "Save", CHOOSER_BOX, active=active_role == "dialog")
    install_app("linux", [chooser, build_alert("alert", "Question", "Yes", active=active_role == "alert")])
    assert classify_inputs(build_windows()) == {"overwrite"}


def test_active_state_identifies_an_alert_with_scaled_bounds(install_app):
    alert = build_alert("alert", "Question", "Yes", active=True)
    alert.box = (200, 150, 400, 250)
    install_app("linux", [FakeElement("dialog", "Save", (100, 50, 500, 400)), alert])
    assert classify_inputs(build_windows()) == {"overwrite"}


@pytest.mark.parametrize(
    ("platform", "kind"), [("linux", "dialog"), ("win32", "dialog"), ("darwin", "normal")]
)
def test_dialog_that_is_missing_from_the_tree_needs_approval(install_app, platform, kind):
    controls = [FakeElement("button", "Open", (700, 455, 780, 485))]
    install_app(platform, [FakeElement("dialog", "Save", CHOOSER_BOX, controls, active=True)])
    assert classify_inputs(build_windows(kind)) == {"confirm"}


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_dialog_with_only_system_controls_needs_approval(install_app, platform):
    close_button = FakeElement("button", "Close", (760, 300, 800, 330))
    install_app(platform, [FakeElement("dialog", "Save", ALERT_BOX, [close_button])])
    assert classify_inputs(build_windows()) == {"confirm"}


def test_main_window_without_a_tree_needs_no_approval(install_app):
    install_app("linux", [])
    assert classify_inputs(build_windows()[-1:]) == {None}


def test_wayland_window_list_includes_an_unnamed_alert(install_app):
    install_app("linux", [build_alert("alert", None, "Yes", active=True)])
    assert [(window.kind, is_active) for window, is_active in accessibility.list_windows()] == [
        ("dialog", True)
    ]


@pytest.mark.parametrize(
    ("executable", "owner_name", "layer", "expected"),
    [
        ("/System/Applications/Utilities/Terminal.app/Contents/MacOS/Terminal", "ターミナル", 0, True),
        ("/System/Library/CoreServices/Spotlight.app/Contents/MacOS/Spotlight", "聚焦", 23, True),
        ("/Applications/Warp.app/Contents/MacOS/stable", "Warp", 0, True),
        ("/opt/homebrew/bin/alacritty", "alacritty", 0, True),
        ("/System/Applications/TextEdit.app/Contents/MacOS/TextEdit", "テキストエディット", 0, False),
    ],
)
def test_macos_terminal_is_detected_in_any_language(monkeypatch, executable, owner_name, layer, expected):
    monkeypatch.setattr(psutil.Process, "exe", lambda _: executable)
    window_info = {
        "kCGWindowBounds": {"X": 0, "Y": 0, "Width": 600, "Height": 400},
        "kCGWindowLayer": layer,
        "kCGWindowAlpha": 1,
        "kCGWindowNumber": 1,
        "kCGWindowOwnerPID": os.getpid(),
        "kCGWindowOwnerName": owner_name,
    }
    assert is_command_runner(macos_windows.build_window(window_info).program) == expected


@pytest.fixture
def guard(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "App Data"))
    return DataDirectoryGuard(AppPaths(tmp_path / "App Data" / "Deskhand"))


def test_data_directory_is_detected_in_each_notation(guard):
    paths = [
        r"%LocalAppData%\Deskhand\runtime.json",
        r"$env:LOCALAPPDATA\deskhand",
        r"~/App\ Data/Deskhand",
        '"${HOME}/App Data"//Deskhand',
        "~/Documents/../App Data/./Deskhand",
        (Path.home() / "App Data" / "Deskhand").as_uri(),
    ]
    assert [path for path in paths if not guard.contains_path(path)] == []
    assert not guard.contains_path("Deskhand costs $5, and keeps runtime.json in ~/App Data")


@pytest.mark.parametrize(
    ("program", "title", "expected"),
    [
        ("notepad", "*runtime.json - Notepad", True),
        ("TextEdit", "deskhand.log", True),
        ("explorer", "Deskhand - File Explorer", True),
        ("Finder", "Deskhand", True),
        ("explorer", "Deskhand notes - File Explorer", False),
        ("chrome", "Deskhand - Google Chrome", False),
        ("notepad", "app.runtime.json - Notepad", False),
    ],
)
def test_data_directory_is_detected_in_titles(guard, program, title, expected):
    assert guard.matches_title(Window(1, 7, program, title, MAIN_BOX)) == expected
