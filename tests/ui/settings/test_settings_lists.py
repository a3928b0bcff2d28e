"""Folders, servers, profiles, remote agents, secrets and approvals: a change works in the next task."""

import sys
import tomllib
from dataclasses import replace

import keyring
import keyring.backends.fail
import pytest

from app.channels.remote import qwenpaw
from app.store.secrets import SecretKind
from tests.channels.remote.programs.program import TOKEN
from tests.channels.remote.programs.qwenpaw import QwenPaw
from tests.support import trial_server
from tests.support.model import call
from tests.support.plugins import write_plugin
from tests.support.settings import find_files_containing, open_settings, select_option
from tests.support.swarm import build_delegation, build_script, launch_swarm


@pytest.fixture
def swarm(tmp_path, model):
    with launch_swarm(tmp_path.resolve(), model) as instance:
        yield instance


@pytest.fixture
def settings_ui(qapp, swarm):
    with open_settings(swarm.api) as instance:
        yield instance


def test_directory_grant_and_revocation_apply_to_running_task(settings_ui, swarm, tmp_path):
    (directory := tmp_path.resolve() / "发票").mkdir()
    (note := directory / "a.txt").write_text("alpha")
    page, driver = settings_ui.open_page("folders"), swarm.start_driver("Read it")
    assert "outside the granted" in driver.call_tool("read_file", path=str(note))
    settings_ui.choose_path(page.add_button, swarm.api.home.data_directory)
    assert "own folder" in settings_ui.wait_until(lambda: page.status_message.warning_text)
    settings_ui.choose_path(page.add_button, directory)
    settings_ui.wait_until(lambda: directory in page.granted.cards)
    assert "alpha" in driver.call_tool("read_file", path=str(note))
    settings_ui.click_card_button(page.granted, directory, "Remove")
    settings_ui.wait_until(lambda: directory not in page.granted.cards)
    assert "outside the granted" in driver.call_tool("read_file", path=str(note))

    settings_ui.perform_action(page.knowledge_button.click)
    settings_ui.wait_until(page.knowledge.list.count)
    page.knowledge.list.selectAll()
    settings_ui.perform_action(page.knowledge.remove_button.click)
    settings_ui.wait_until(page.knowledge.hint.isVisible)
    assert swarm.api.runtime.dependencies.settings.file.knowledge.folders == []


def test_revoked_approval_is_requested_again(settings_ui, swarm):
    page, driver = settings_ui.open_page("approvals"), swarm.start_driver("Rewrite the plan")
    settings_ui.wait_until(page.list.empty.isVisible)
    driver.call_and_answer("write_file", {"approve": True, "scope": "always"}, path="plan.md", content="one")
    driver.call_tool("write_file", path="plan.md", content="two")
    settings_ui.click_card_button(page.list, ("overwrite", str(swarm.directory)), "Revoke")
    settings_ui.wait_until(page.list.empty.isVisible)
    driver.call_and_answer("write_file", {"approve": False}, path="plan.md", content="three")
    assert (swarm.directory / "plan.md").read_text() == "two"


def test_a_server_and_a_profile_that_uses_it_work_without_a_restart(settings_ui, swarm, fresh_keyring):
    servers = settings_ui.open_page("servers")
    editor = settings_ui.wait_for_editor(servers.add_button.click)
    editor.name.setText("trial")
    editor.command.setText(sys.executable)
    editor.args.setPlainText(f"{trial_server.__file__}\n")
    editor.env.setPlainText("API_KEY=in-the-clear")
    assert "never written to a file" in settings_ui.save_editor(editor)
    editor.env.setPlainText("MODE=a=b\nforgot")
    assert "line 2" in settings_ui.save_editor(editor)
    editor.env.setPlainText("MODE=a=b")
    editor.has_token.click()
    editor.token.setText("trial-token")
    editor.token_env.setText("API_KEY")
    assert not settings_ui.save_editor(editor)
    assert tomllib.loads(swarm.api.home.config.read_text())["swarm"]["servers"]["trial"] == {
        "command": sys.executable,
        "args": [trial_server.__file__],
        "env": {"MODE": "a=b"},
        "token": "trial",
        "token_env": "API_KEY",
    }
    card = settings_ui.click_card_button(servers.list, "trial", "Test")
    settings_ui.wait_until(
        lambda: "It works" in card.status_message.get_text() or card.status_message.warning_text, 60
    )
    assert "get_pid, add" in card.status_message.get_text()

    profiles = settings_ui.open_page("profiles")
    settings_ui.wait_until(lambda: profiles.list.cards)
    editor = settings_ui.wait_for_editor(profiles.add_button.click)
    editor.name.setText("adder")
    editor.description.setPlainText("Adds.")
    assert "prompt" in settings_ui.save_editor(editor)
    editor.prompt.setPlainText('Add """exactly""".\n加法 \\n')
    editor.servers.boxes["trial"].click()
    assert not settings_ui.save_editor(editor)
    settings_ui.wait_until(lambda: "adder" in profiles.list.cards)
    editor = settings_ui.wait_for_editor(
        lambda: settings_ui.click_card_button(profiles.list, "orchestrator", "Edit…")
    )
    editor.delegates.boxes["adder"].click()
    assert not settings_ui.save_editor(editor)
    swarm.scripts["2 and 3"] = build_script([call("trial__add", a=2, b=3)])
    assert "5" in swarm.run_task("Sum", [build_delegation("adder", "2 and 3")])["result"]
    assert 'Add """exactly""".\n加法 \\n' in swarm.list_step_requests("2 and 3")[0].text

    card = settings_ui.remove_card(profiles.list, "adder")
    assert "orchestrator delegates to adder" in settings_ui.wait_until(
        lambda: card.status_message.warning_text
    )
    settings_ui.wait_until(lambda: "Reset…" in profiles.list.cards["orchestrator"].buttons)
    settings_ui.remove_card(profiles.list, "orchestrator", "Reset…")
    settings_ui.wait_until(lambda: "Reset…" not in profiles.list.cards["orchestrator"].buttons)
    settings_ui.remove_card(profiles.list, "adder")
    settings_ui.wait_until(lambda: "adder" not in profiles.list.cards)
    settings_ui.remove_card(settings_ui.open_page("servers").list, "trial")
    settings_ui.wait_until(lambda: servers.list.empty.isVisible() and not fresh_keyring.entries)
    assert not find_files_containing(swarm.api.home, "trial-token")


def test_server_token_is_not_reused_for_another_origin(settings_ui, swarm, site, model):
    page = settings_ui.open_page("servers")
    editor = settings_ui.wait_for_editor(page.add_button.click)
    editor.name.setText("web")
    editor.kind.select_value("url")
    editor.url.setText(site.url)
    editor.has_token.click()
    editor.token.setText("web-token")
    assert not settings_ui.save_editor(editor)
    editor = settings_ui.wait_for_editor(lambda: settings_ui.click_card_button(page.list, "web", "Edit…"))
    editor.url.setText(model.url)
    assert "another address" in settings_ui.save_editor(editor)
    editor.url.setText(f"{site.url}/mcp")
    assert not settings_ui.save_editor(editor)


def test_a_remote_agent_is_set_up_and_given_its_token(settings_ui, swarm, site, monkeypatch):
    with QwenPaw() as program:
        program.token = TOKEN
        # The default URL is probed until one is entered, so point it at the test site.
        monkeypatch.setattr(qwenpaw, "PROGRAM", replace(qwenpaw.PROGRAM, url=f"{site.url}/usual"))
        page = settings_ui.open_page("remote")
        url, status = page.fields["openclaw.url"].control, page.status["openclaw"]
        assert not url.isEnabled()
        settings_ui.perform_action(lambda: select_option(page.fields["openclaw.program"].control, "qwenpaw"))
        settings_ui.wait_until(url.isEnabled)
        assert not settings_ui.enter_value("openclaw.url", program.url)
        settings_ui.wait_until(lambda: "token" in status.warning_text)
        editor = settings_ui.wait_for_editor(page.token["openclaw"].click)
        editor.value.setText(f" {TOKEN}\n")
        assert not settings_ui.save_editor(editor)
        settings_ui.wait_until(lambda: status.get_text() == "It is ready.")
        swarm.api.set_channel_switch(True, "openclaw")
        assert swarm.api.wait_for_status(swarm.api.submit_task("Go", "openclaw"))["result"] == "All done."
        settings_ui.perform_action(lambda: select_option(page.fields["openclaw.program"].control, None))
        settings_ui.wait_until(
            lambda: "not set up" in settings_ui.ui.client.state.capabilities["openclaw"].reason
        )


def test_a_plugins_token_can_be_entered(settings_ui, swarm, tmp_path, fresh_keyring):
    runtime = swarm.api.runtime
    directory = write_plugin(tmp_path, "keyless", command="no-such-program", args=["{{token:key}}"])
    runtime.agent.run_blocking(runtime.plugins.add_plugins(directory))
    page = settings_ui.open_page("keys")
    editor = settings_ui.wait_for_editor(page.add_buttons["token"].click)
    editor.name.select_value("plugin.keyless.key")
    editor.value.setText("plugin-token")
    assert not settings_ui.save_editor(editor)
    settings_ui.wait_until(lambda: list(page.lists["token"].cards) == ["plugin.keyless.key"])
    assert fresh_keyring.entries == {("Deskhand", "token:plugin.keyless.key"): "plugin-token"}


@pytest.mark.parametrize("has_keyring", [True, False])
def test_secrets_go_to_the_keyring_or_else_stay_in_memory(settings_ui, swarm, fresh_keyring, has_keyring):
    def add_secret(value):
        editor = settings_ui.wait_for_editor(page.add_buttons["secret"].click)
        for line, text in ((editor.name, "bank"), (editor.site, "bank.example"), (editor.value, value)):
            line.setText(text)
        return settings_ui.save_editor(editor)

    if not has_keyring:
        keyring.set_keyring(keyring.backends.fail.Keyring())
    page, runtime = settings_ui.open_page("keys"), swarm.api.runtime
    assert not add_secret("correct horse")
    assert "already" in add_secret("another one")
    settings_ui.perform_action(page.editor.reject)
    card = settings_ui.wait_until(lambda: page.lists["secret"].cards.get("bank"))
    assert card.item.detail == "{{secret:bank}} on https://bank.example"
    assert runtime.agent.run_blocking(runtime.dependencies.secrets.get_site_secret("bank")) == "correct horse"
    assert ("in memory only" in page.keyring.warning_text) != has_keyring
    assert list(fresh_keyring.entries.values()) == ["correct horse"] * has_keyring
    assert not find_files_containing(swarm.api.home, "correct horse")
    settings_ui.remove_card(page.lists["secret"], "bank")
    settings_ui.wait_until(page.lists["secret"].empty.isVisible)
    assert (
        not runtime.agent.run_blocking(runtime.dependencies.secrets.get_secret_sites())
        and not fresh_keyring.entries
    )


def test_secret_kinds_are_validated_saved_and_listed(settings_ui, fresh_keyring):
    def save_secret(editor, name, kind, value):
        editor.kind.select_value(kind)
        for line, text in ((editor.name, name), (editor.site, "bank.example"), (editor.value, value)):
            line.setText(text)
        return settings_ui.save_editor(editor)

    def get_detail(name):
        return settings_ui.wait_until(lambda: page.lists["secret"].cards.get(name)).item.detail

    page = settings_ui.open_page("keys")
    editor = settings_ui.wait_for_editor(page.add_buttons["secret"].click)
    assert "not a TOTP seed" in save_secret(editor, "code", SecretKind.TOTP, "492039")
    assert not save_secret(editor, "code", SecretKind.TOTP, "gezd gnbv gy3t qojq gezd gnbv gy3t qojq")
    assert get_detail("code") == "{{secret:code}} on https://bank.example, as a one-time code"
    assert "secret=GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ" in fresh_keyring.entries["Deskhand", "site:code"]

    editor = settings_ui.wait_for_editor(page.add_buttons["secret"].click)
    assert "needs a user name" in save_secret(editor, "staff", SecretKind.HTTP, "correct horse")
    editor.username.setText("ada")
    assert not save_secret(editor, "staff", SecretKind.HTTP, "correct horse")
    assert get_detail("staff") == "HTTP authentication as ada on https://bank.example"
    for name in ("code", "staff"):
        settings_ui.remove_card(page.lists["secret"], name)
    settings_ui.wait_until(page.lists["secret"].empty.isVisible)
