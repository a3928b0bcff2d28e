import ast
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QPalette
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

import app.ui
from app.ui.widgets.labels import PlainTextLabel
from tests.support.window import open_ui

TEXT_FUNCTIONS = {
    "PlainTextLabel",
    "HintLabel",
    "ScrollColumn",
    "create_button",
    "setText",
    "show_text",
    "addAction",
    "setWindowTitle",
    "setToolTip",
}
TEXT_FUNCTIONS |= {"setAccessibleName", "setPlaceholderText", "QLabel", "QPushButton", "QCheckBox"}


def test_every_window_opens_once_and_has_accessible_controls(qapp, api):
    with open_ui(api.runtime) as ui:
        sidebar = ui.window.sidebar
        open_actions = [
            open_action.click for name, open_action in sidebar.navigation_buttons.items() if name != "more"
        ]
        open_actions += [action.trigger for action in sidebar.more_menu.actions()[:4]]
        for open_action in [
            *open_actions,
            lambda: ui.get_menu_actions()["Settings"].trigger(),
            lambda: ui.get_menu_actions()["History"].trigger(),
        ]:
            ui.perform_action(open_action)
        visible_windows = [window for window in QApplication.topLevelWidgets() if window.isVisible()]
        assert len(visible_windows) == 1 + len(open_actions)
        for window in set(visible_windows) - {
            ui.window
        }:  # most have a preferred width larger than this screen
            assert window.width() < window.screen().availableSize().width(), window
        for widget in (widget for window in visible_windows for widget in window.findChildren(QWidget)):
            own = not widget.objectName().startswith("qt_")
            if own and widget.isVisible() and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
                assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()), (
                    widget
                )


def test_muted_text_has_sufficient_contrast_in_both_schemes(qapp, qtbot):
    def measure_contrast():
        image = label.grab().toImage()
        shades = [image.pixelColor(x, y).redF() for x in range(40) for y in range(image.height())]
        dark, light = (((shade + 0.055) / 1.055) ** 2.4 + 0.05 for shade in (min(shades), max(shades)))
        return light / dark

    qtbot.addWidget(label := PlainTextLabel("IIII", bold=True, muted=True))
    label.setFont(QFont(label.font().family(), 40))
    assert measure_contrast() > 4.5
    qapp.setPalette(QPalette(QColor("#303030")))
    try:
        qapp.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
        qtbot.waitUntil(lambda: measure_contrast() > 4.5)
    finally:
        qapp.setPalette(QPalette())


def test_a_failure_with_no_window_open_becomes_a_notification(ui):
    ui.window.hide()
    ui.perform_action(lambda: ui.window_manager.open_task("gone"))
    assert ui.wait_until(lambda: ui.notifications) == [("Deskhand", 'There is no task "gone".')]


def test_all_widget_text_is_translatable():
    unmarked = [
        f"{source.name}:{node.lineno}"
        for source in Path(app.ui.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(source.read_bytes()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", getattr(node.func, "attr", "")) in TEXT_FUNCTIONS
        for argument in node.args[:1]
        if isinstance(argument, ast.Constant)
        and argument.value != "Deskhand"
        and any(map(str.islower, str(argument.value)))
        and "://" not in argument.value
    ]
    assert unmarked == []
