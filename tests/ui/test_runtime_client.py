"""The error handling and cancellation of `RuntimeClient.call`."""

import asyncio
import logging

import pytest
import shiboken6
from PySide6.QtCore import QObject

from app.protocol.errors import ConflictError
from app.ui import runtime_client
from app.ui.widgets.form import SubmitDialog
from app.ui.widgets.status_message import StatusMessage


async def raise_error(error):
    raise error


@pytest.mark.parametrize(
    ("error", "expected_text", "expected_log_count"),
    [
        (ConflictError("The name is in use."), "The name is in use.", 0),
        (KeyError("name"), "unexpected error (KeyError: 'name')", 1),
    ],
)
def test_submit_button_is_enabled_after_error(ui, monkeypatch, error, expected_text, expected_log_count):
    # A logger outside the hierarchy: an error record that reaches the root logger fails the test.
    logger, log_records = logging.Logger("isolated"), []
    logger.addHandler(handler := logging.Handler())
    handler.emit = log_records.append
    monkeypatch.setattr(runtime_client, "log", logger)
    dialog = SubmitDialog(ui.client, ui.window, "Rename", "", "Rename")
    dialog.open_with_command(lambda: raise_error(error))

    dialog.ok_button.click()
    assert not dialog.ok_button.isEnabled()
    assert expected_text in ui.wait_until(lambda: dialog.status_message.warning_text)
    assert dialog.ok_button.isEnabled() and dialog.isVisible()
    assert [record.exc_info[1] for record in log_records] == [error] * expected_log_count


def test_error_without_handler_is_shown_in_banner(ui):
    button = ui.window.sidebar.new_conversation
    ui.client.run_command(ui.window, raise_error(ConflictError("Refused.")), disable=button)
    assert ui.wait_until(ui.window.banner.text.text) == "Refused."
    assert button.isEnabled()


@pytest.mark.parametrize("is_first_call_started", [False, True])
def test_superseded_call_delivers_no_result(ui, is_first_call_started):
    status, results, release = StatusMessage(), [], asyncio.Event()
    status.setParent(ui.window)

    async def read_value(value):
        await release.wait()
        return value

    ui.client.run_command(status, read_value("stale"), results.append, supersede=True)
    if is_first_call_started:
        ui.wait_until(lambda: True)
    release.set()
    ui.client.run_command(
        status, read_value("fresh"), results.append, supersede=True, progress_text="Loading…"
    )
    assert status.get_text() == "Loading…"
    assert ui.wait_until(lambda: results) == ["fresh"]
    assert status.get_text() == ""


def test_deleted_owner_gets_no_callback(ui):
    owner, results = QObject(), []
    ui.client.run_command(owner, asyncio.sleep(0, "dropped"), results.append)
    ui.client.run_command(owner, raise_error(ConflictError("Dropped.")), on_error=results.append)
    ui.client.run_command(ui.window, asyncio.sleep(0, "delivered"), results.append)
    shiboken6.delete(owner)
    assert ui.wait_until(lambda: results) == ["delivered"]
