"""The Settings window and its scalar fields."""

import sys

import pytest
from PySide6.QtCore import QLocale, Qt
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLabel, QLineEdit, QPlainTextEdit, QWidget

from app.channels.browser import find_browser
from app.config.settings import ConfigFile, load_settings, read_config
from app.ui.settings.window import PAGES
from app.ui.widgets.form import parse_number
from tests.support.model import call
from tests.support.plugins import write_plugin
from tests.support.settings import open_settings, select_option
from tests.support.swarm import build_script, launch_swarm


@pytest.fixture
def settings_ui(qapp, api):
    with open_settings(api) as instance:
        yield instance


def test_every_setting_has_accessible_control_and_opening_writes_nothing(settings_ui, api):
    field_names = {name for page in PAGES for name in settings_ui.open_page(page).fields}
    sections = {name: part for name, part in ConfigFile() if hasattr(part, "model_dump") and name != "model"}
    in_lists = {"files.folders", "knowledge.folders", "swarm.servers"}
    assert {f"{name}.{key}" for name, part in sections.items() for key, _ in part} - field_names == in_lists
    for widget in settings_ui.window.findChildren(QWidget):
        if isinstance(widget, QLabel):
            assert widget.textFormat() == Qt.TextFormat.PlainText
        elif isinstance(widget, QAbstractButton):
            assert widget.text()
        elif isinstance(widget, (QLineEdit, QComboBox, QPlainTextEdit)):
            assert widget.accessibleName()
    assert not api.home.config.exists()


def test_limit_applies_to_next_task_and_invalid_value_is_rejected(qapp, tmp_path, model):
    with (
        launch_swarm(tmp_path, model, "# mine\n[limits]\nsteps = 50 # plenty") as swarm,
        open_settings(swarm.api) as settings_ui,
    ):
        api, before = swarm.api, swarm.api.home.config.read_text()
        page = settings_ui.open_page("limits")
        assert not settings_ui.enter_value("limits.steps", " 2 ")
        assert api.home.config.read_text() == before.replace("= 50", "= 2") + "\n"
        model.step = lambda request: [call("ask_nobody", n=request.reply_count)]
        task = swarm.run_task("Go on for ever")
        assert (task["status"], task["step_count"]) == ("failed", 2)

        for input_text, cause in (("0", "greater than 0"), ("1.5", "integer"), ("many", "not a number")):
            assert cause in settings_ui.enter_value("limits.steps", input_text)
            assert page.fields["limits.steps"].control.text() == input_text
        assert (
            api.runtime.dependencies.settings.limits.steps == read_config(api.home.config).limits.steps == 2
        )
        assert not settings_ui.enter_value("limits.steps", "")
        assert page.fields["limits.steps"].control.text() == "100"


def test_numbers_are_parsed_in_user_locale(qapp):
    before = QLocale()
    QLocale.setDefault(QLocale("de_DE"))
    try:
        assert [parse_number("2,5"), parse_number("2.000.000")] == [2.5, 2_000_000]
        with pytest.raises(Exception, match="not a number"):
            parse_number("2.5")
    finally:
        QLocale.setDefault(before)


def test_pending_edit_is_saved_on_close(settings_ui, api):
    line = settings_ui.open_page("desktop").fields["desktop.stop_key"].control
    assert "different keys" in settings_ui.enter_value("desktop.stop_key", "Shift+Ctrl+Space")
    line.selectAll()
    line.insert("ctrl+shift+q")
    settings_ui.perform_action(settings_ui.window.close)
    settings_ui.wait_until(lambda: api.runtime.dependencies.settings.file.desktop.stop_key == "ctrl+shift+q")


def test_external_config_edit_is_shown_and_invalid_file_is_preserved(settings_ui, api):
    def reopen_with_config(text):
        settings_ui.perform_action(settings_ui.window.close)
        api.home.config.write_text(text)
        return settings_ui.open_page("limits")

    cost = reopen_with_config("limits.cost = 0.25").fields["limits.cost"].control
    settings_ui.wait_until(lambda: cost.text() == "0.25")
    reopen_with_config("limits.cots = 1")
    assert "limits.cots" in settings_ui.wait_until(
        lambda: settings_ui.window.config_error_message.warning_text
    )
    assert "limits.cots" in settings_ui.enter_value("limits.steps", "7")
    assert api.home.config.read_text() == "limits.cots = 1" and cost.text() == "0.25"


def test_shorter_history_retention_requires_confirmation(settings_ui, api):
    field, settings = (
        settings_ui.open_page("general").fields["history.days"],
        api.runtime.dependencies.settings,
    )
    settings_ui.perform_action(lambda: select_option(field.control, 30))
    assert "for good" in field.status_message.warning_text
    assert not settings_ui.enter_value("ask.key", "")
    assert (settings.file.ask.key, settings.file.history.days) == ("", None)
    settings_ui.perform_action(field.confirm_button.click)
    settings_ui.wait_until(lambda: settings.file.history.days == 30 and not field._pending_save_count)
    settings_ui.perform_action(lambda: select_option(field.control, None))
    settings_ui.wait_until(lambda: settings.file.history.days is None)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would be the real login entry")
def test_start_at_login_toggles_autostart_entry(settings_ui, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    box, entry = settings_ui.open_page("general").login, tmp_path / "autostart" / "deskhand.desktop"
    settings_ui.perform_action(box.click)
    settings_ui.wait_until(box.isChecked)
    assert "--background" in entry.read_text()
    settings_ui.perform_action(box.click)
    settings_ui.wait_until(lambda: not box.isChecked())
    assert not entry.exists()


def test_invalid_browser_path_makes_channel_unready(qapp, tmp_path, monkeypatch, request):
    monkeypatch.delenv("DESKHAND_BROWSER", raising=False)
    settings_ui = request.getfixturevalue("settings_ui")
    page = settings_ui.open_page("browser")
    assert "DESKHAND_HEADLESS" in page.fields["browser.headless"].override_label.text()
    assert not settings_ui.enter_value("browser.executable", f'"{tmp_path / "no browser"}"')
    settings_ui.wait_until(
        lambda: f"no program at {tmp_path / 'no browser'}." in page.status.status_message.warning_text
    )
    settings_ui.wait_until(
        lambda: "no program" in settings_ui.ui.client.state.capabilities["browser_use"].reason
    )
    assert not settings_ui.enter_value("browser.executable", sys.executable)
    settings_ui.wait_until(lambda: settings_ui.ui.client.state.capabilities["browser_use"].ready)


@pytest.mark.skipif(sys.platform == "win32", reason="the second browser is a shell script")
def test_the_next_task_opens_the_newly_chosen_browser(qapp, tmp_path, monkeypatch, request, model, site):
    real, script = find_browser(load_settings(tmp_path / "none").browser), tmp_path / "other browser"
    script.write_text(f'#!/bin/sh\ntouch "{tmp_path}/started"\nexec "{real}" "$@"\n')
    script.chmod(0o755)
    monkeypatch.delenv("DESKHAND_BROWSER", raising=False)
    settings_ui, api = map(request.getfixturevalue, ("settings_ui", "api"))
    model.step = build_script([call("navigate", url=(url := site.add_page("/", "<p>Green tea</p>")))])
    settings_ui.open_page("browser")
    api.enable_browser()
    for program, used in ((real, False), (str(script), True)):
        assert not settings_ui.enter_value("browser.executable", program)
        assert (
            "Green tea"
            in api.wait_for_status(api.submit_task(f"Read {url}"), "completed", timeout=90)["result"]
        )
        assert (tmp_path / "started").exists() == used


def test_plugins_are_created_added_and_removed(settings_ui, api, tmp_path):
    page = settings_ui.open_page("plugins")
    cards = page.list.cards
    settings_ui.wait_until(lambda: list(cards) == ["reminders", "system"])

    settings_ui.choose_path(page.new_button, tmp_path / "hello")
    settings_ui.wait_until(lambda: "hello" in cards and "Entries: " in cards["hello"].item.detail)

    settings_ui.choose_path(
        page.add_button, write_plugin(tmp_path, "broken", name="<b>Broken</b>", command="no-such-program")
    )
    settings_ui.wait_until(
        lambda: "broken" in cards and "no-such-program" in cards["broken"].item.error_message
    )
    assert all(
        label.textFormat() == Qt.TextFormat.PlainText for label in cards["broken"].findChildren(QLabel)
    )

    (tmp_path / "mcp.json").write_text("{}")
    settings_ui.choose_path(page.import_file, tmp_path / "mcp.json")
    settings_ui.wait_until(lambda: "no servers" in page.status.get_text())

    card = settings_ui.click_card_button(page.list, "broken", "Remove…")
    assert len(api.get("plugins")["plugins"]) == 4
    settings_ui.perform_action(card.confirm_button.click)
    settings_ui.wait_until(lambda: "broken" not in cards)
    assert len(api.get("plugins")["plugins"]) == 3


def test_setup_button_opens_first_run_at_its_first_step(settings_ui):
    setup_button, windows = (
        settings_ui.open_page("general").setup_button,
        settings_ui.ui.window_manager.windows,
    )
    settings_ui.perform_action(setup_button.click)
    first_window = windows["first run"]
    settings_ui.perform_action(first_window.next_button.click)
    settings_ui.wait_until(lambda: first_window.step_index == 1)
    settings_ui.perform_action(setup_button.click)
    assert windows["first run"] is first_window

    settings_ui.perform_action(first_window.close)
    settings_ui.perform_action(setup_button.click)
    assert windows["first run"].isVisible() and windows["first run"].step_index == 0
