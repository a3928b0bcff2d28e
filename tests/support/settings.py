"""Drives the Settings and first-run windows through their widgets."""

import contextlib

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from app.ui.settings.window import SettingsWindow
from tests.support.window import open_ui


def replace_text(line, text):
    line.selectAll()
    line.insert(text)  # sets isModified(), as typing does
    QTest.keyClick(line, Qt.Key.Key_Return)


def select_option(choice, value):
    choice.select_value(value)
    assert choice.currentIndex() >= 0
    choice.activated.emit(choice.currentIndex())


class SettingsDriver:
    def __init__(self, ui):
        self.ui, self.wait_until, self.perform_action = ui, ui.wait_until, ui.perform_action
        self.window = SettingsWindow(ui.client, ui.window)

    def open_page(self, name):
        self.perform_action(lambda: self.window.open_page(name))
        return self.window.page

    def enter_value(self, name, text):
        """Enter `text` in the field `name`. Return the error message, or "" if the value was saved."""
        field = self.window.page.fields[name]
        self.perform_action(lambda: replace_text(field.control, text))
        self.wait_until(lambda: field.status_message.warning_text or not field.control.isModified())
        return field.status_message.warning_text

    def choose_path(self, button, path):
        self.perform_action(button.click)
        [dialog] = [candidate for candidate in self.window.findChildren(QFileDialog) if candidate.isVisible()]
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        self.perform_action(dialog.accept)

    def click_card_button(self, cards, key, label):
        card = self.wait_until(lambda: cards.cards.get(key))
        self.perform_action(card.buttons[label].click)
        return card

    def remove_card(self, cards, key, label="Remove…"):
        card = self.click_card_button(cards, key, label)
        self.perform_action(card.confirm_button.click)
        return card

    def wait_for_editor(self, open_editor):
        page = self.window.page
        page.editor = None
        open_editor()
        return self.wait_until(lambda: page.editor)

    def save_editor(self, editor):
        """Submit `editor`. Return the error message, or "" if it was accepted."""
        closed = []
        editor.accepted.connect(lambda: closed.append(True))
        self.wait_until(editor.ok_button.isEnabled)
        self.perform_action(editor.ok_button.click)
        self.wait_until(lambda: closed or editor.status_message.warning_text)
        return "" if closed else editor.status_message.warning_text


@contextlib.contextmanager
def open_settings(api):
    with open_ui(api.runtime) as ui:
        yield SettingsDriver(ui)


def find_files_containing(paths, value):
    return [
        path
        for path in paths.data_directory.rglob("*")
        if path.is_file() and value.encode() in path.read_bytes()
    ]


def open_first_run(ui):
    ui.perform_action(ui.window_manager.open_first_run)
    return ui.window_manager.windows["first run"]


def list_model_rows(pane):
    """Return (name, calls tools, sees images) for each Ollama model in `pane`."""
    rows = map(pane.list.topLevelItem, range(pane.list.topLevelItemCount()))
    return [tuple(map(row.text, range(3))) for row in rows]
