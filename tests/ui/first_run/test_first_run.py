"""The first run, and the same choice of a model in Settings."""

import sys

import keyring
import keyring.backends.fail
import pytest

from app.config.settings import ModelSettings, read_config
from app.models.recommendations import load_recommendations
from tests.support.app import launch_runtime
from tests.support.downloads import BrowserMirror, FakeOllamaPullServer
from tests.support.model import call
from tests.support.servers import Response
from tests.support.settings import (
    find_files_containing,
    list_model_rows,
    open_first_run,
    open_settings,
    replace_text,
    select_option,
)
from tests.support.window import open_ui

GB = 2**30


@pytest.fixture
def model():
    with FakeOllamaPullServer() as server:
        yield server


@pytest.fixture
def ui(qapp, api):
    with open_ui(api.runtime) as ui_driver:
        yield ui_driver


def test_model_recommendation_matches_reported_memory():
    recommendations = [
        load_recommendations().select_local_model(int(size * GB)) for size in (3.8, 7.6, 15.2, 31, 62)
    ]
    assert [model and model.memory_gb for model in recommendations] == [None, 8, 16, 16, 48]


def test_wizard_saves_model_and_switches(ui, api, model):
    model.models = {
        "embed": ["embedding"],
        "big:cloud": ["completion", "tools"],
        "plain": ["completion"],
        "<b>able</b>": ["completion", "tools", "vision"],
    }
    window = open_first_run(ui)
    pane = window.model.picker.ollama
    assert ui.wait_until(lambda: list_model_rows(pane)) == [
        ("<b>able</b>", "Yes", "Yes"),
        ("plain", "No", "No"),
        ("big:cloud", "Yes", "No"),
        ("embed (cannot chat)", "No", "No"),
    ]
    pane.list.setCurrentItem(pane.list.topLevelItem(2))
    assert "ollama.com" in pane.model_note.text()
    pane.list.setCurrentItem(pane.list.topLevelItem(1))
    ui.perform_action(window.next_button.click)
    assert "own computer" in ui.wait_until(window.switches.model_location_label.text)
    api.send_message("Hello")
    assert model.list_requests("chat")[-1].body["model"] == "plain"

    boxes = window.switches.boxes
    assert len(boxes) == 7 and not any(box.isChecked() for box in boxes.values())
    ui.perform_action(boxes["swarm"].click)
    ui.wait_until(boxes["swarm"].isChecked)
    assert [name for name, on in api.get("agent/state")["flags"].items() if on] == ["swarm_enabled"]
    ui.perform_action(window.next_button.click)
    ui.wait_until(lambda: "Deskhand uses" in window.computer.browser.status_message.get_text())
    ui.perform_action(window.next_button.click)
    assert not api.home.first_run_marker.exists() and not api.get("agent/state")["analyzer_enabled"]
    ui.perform_action(window.next_button.click)
    ui.wait_until(window.isHidden)
    assert api.home.first_run_marker.exists()


def test_download_handles_cancel_failure_and_background_completion(ui, api, model):
    def start_download():
        ui.wait_until(pane.download_button.isEnabled)
        ui.perform_action(pane.download_button.click)
        ui.wait_until(lambda: "2.0 GB of 4.0 GB" in pane.download_progress.status_message.get_text())

    model.models = {}
    window = open_first_run(ui)
    pane = window.model.picker.ollama
    ui.wait_until(lambda: "no model" in pane.status_message.get_text())
    assert window.next_button.text() == "Choose later"
    start_download()
    assert pane.download_progress.progress_bar.value() * 2 == pane.download_progress.progress_bar.maximum()
    ui.perform_action(pane.download_progress.cancel_button.click)
    ui.wait_until(model.client_disconnected.is_set)

    start_download()
    model.final_message = {"error": "no space left on device"}
    model.resume_event.set()
    assert "no space left" in ui.wait_until(lambda: pane.download_progress.status_message.warning_text)

    model.resume_event.clear()
    model.final_message = {"status": "success"}
    start_download()
    ui.perform_action(window.skip_button.click)
    assert "still running" in window.status_message.warning_text and window.isVisible()
    ui.perform_action(window.next_button.click)
    assert window.step_index == 1 and "2.0 GB" in window.download_status_label.text()
    model.resume_event.set()
    ui.wait_until(
        lambda: api.runtime.dependencies.settings.file.model.name == pane.download_choice.get_value()
    )


def test_ollama_started_later_is_detected(ui, model, monkeypatch):
    monkeypatch.setattr("app.ui.settings.ollama_pane.RETRY_INTERVAL_MS", 20)
    original_handler, model.handle_request = (
        model.handle_request,
        lambda handler, data: Response("<html>", 404).send(handler),
    )
    pane = open_first_run(ui).model.picker.ollama
    assert model.url in ui.wait_until(lambda: pane.status_message.warning_text)
    assert pane.install.isVisible() and not pane.download_button.isEnabled()
    model.handle_request = original_handler
    assert ui.wait_until(lambda: list_model_rows(pane)) == [("scripted", "Yes", "No")]
    assert not pane.status_message.get_text() and pane.install.isHidden()


def test_a_key_is_tested_and_with_no_keyring_is_held_in_memory(ui, api, model):
    def submit_key(key):
        service.key.setText(key)
        ui.perform_action(picker.test_button.click)
        return ui.wait_until(
            lambda: "Testing" not in picker.test_result.get_text() and picker.test_result.get_text()
        )

    keyring.set_keyring(keyring.backends.fail.Keyring())
    model.assessment = lambda request: (
        [call("ready")] if request.headers["authorization"] == "Bearer sk-right" else Response("{}", 401)
    )
    window = open_first_run(ui)
    picker, service = window.model.picker, window.model.picker.service
    ui.perform_action(picker.use_service.click)
    assert "in memory only" in ui.wait_until(lambda: service.keyring.warning_text)
    assert "api.anthropic.com" in service.privacy_label.text() and not picker.test_button.isEnabled()
    service.key.setText("sk-for-the-first")
    ui.perform_action(lambda: select_option(service.service, None))
    service.model.setEditText("scripted")
    assert not service.key.text() and not picker.test_button.isEnabled()
    ui.perform_action(lambda: replace_text(service.url_edit, f"{model.url}/v1"))
    assert "refused the key" in submit_key("sk-wrong")
    assert "It works" in submit_key(" sk-right ")
    assert not api.home.config.exists()

    ui.perform_action(window.next_button.click)
    ui.wait_until(lambda: window.step_index == 1)
    api.send_message("Hello")
    assert model.list_requests("chat")[-1].headers["authorization"] == "Bearer sk-right"
    assert not find_files_containing(api.home, "sk-right")


def test_a_tier_and_a_role_change_without_a_restart(qapp, tmp_path, model):
    def get_chat_model_name():
        api.send_message("Hello")
        return model.list_requests("chat")[-1].body["model"]

    model.models["other"] = ["completion", "tools", "vision"]
    config = 'model = { name = "scripted", context = 4096 }'
    with launch_runtime(tmp_path, model, config) as api, open_settings(api) as settings_ui:
        page = settings_ui.open_page("models")
        editor = settings_ui.wait_for_editor(
            lambda: settings_ui.click_card_button(page.tiers, "frontier", "Change…")
        )
        pane = editor.picker.ollama
        settings_ui.wait_until(lambda: editor.context.text().replace(",", "") == "4096")
        pane.list.setCurrentItem(pane.list.topLevelItem(1))
        editor.price_in.setText("3")
        assert "both prices" in settings_ui.save_editor(editor)
        editor.price_in.clear()
        assert not settings_ui.save_editor(editor)
        assert read_config(api.home.config).tiers == {"frontier": ModelSettings(name="other")}
        settings_ui.wait_until(
            lambda: "other sees images" in page.tiers.cards["frontier"].status_message.get_text()
        )
        assert get_chat_model_name() == "scripted"
        settings_ui.perform_action(lambda: select_option(page.fields["roles.chat"].control, "frontier"))
        settings_ui.wait_until(lambda: api.runtime.dependencies.settings.file.roles)
        assert get_chat_model_name() == "other"


@pytest.mark.skipif(sys.platform != "linux", reason="the mirror has only an archive for Linux")
def test_missing_browser_is_downloaded(qapp, tmp_path, model, monkeypatch):
    monkeypatch.delenv("DESKHAND_BROWSER", raising=False)
    monkeypatch.setattr("app.channels.browser.find_installed_browser", lambda: None)
    with BrowserMirror() as mirror:
        for name, value in mirror.build_environment(tmp_path / "browsers").items():
            monkeypatch.setenv(name, value)
        with launch_runtime(tmp_path / "home", model) as api, open_settings(api) as settings_ui:
            status = settings_ui.open_page("browser").status
            settings_ui.wait_until(status.download_button.isVisible)
            settings_ui.perform_action(status.download_button.click)
            settings_ui.wait_until(lambda: status.download_progress.progress_bar.value() > 0, 60)
            mirror.resume_event.set()
            settings_ui.wait_until(lambda: str(tmp_path / "browsers") in status.status_message.get_text(), 60)
            settings_ui.wait_until(lambda: settings_ui.ui.client.state.capabilities["browser_use"].ready)


def test_the_demo_runs_with_no_model(ui, api, model):
    model.models = {}
    window = open_first_run(ui)
    for _ in range(3):
        ui.perform_action(window.next_button.click)
    assert window.demo.start_button.text() == "Switch on and run the demo"
    ui.perform_action(window.demo.start_button.click)
    ui.wait_until(
        lambda: window.demo.status_message.warning_text or (window.demo.task and window.demo.task.ended), 120
    )
    assert not window.demo.status_message.warning_text
    assert (
        window.demo.status_message.get_text()
        == api.wait_for_status(window.demo.task.id, "completed")["result"]
    )
    assert not model.requests
