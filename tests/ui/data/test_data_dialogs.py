import pytest
from PySide6.QtWidgets import QPushButton

from app.ui.data.knowledge_dialog import KnowledgeDialog
from app.ui.data.memory_dialog import MemoryDialog
from tests.support.app import ScriptedTaskDriver, launch_runtime
from tests.support.window import open_ui


@pytest.fixture
def work_directory(tmp_path):
    (instance := tmp_path.resolve() / "work").mkdir()
    return instance


@pytest.fixture
def app(tmp_path, model, work_directory):
    with launch_runtime(tmp_path / "home", model, f"[files]\nfolders = ['{work_directory}']") as api:
        yield api


@pytest.fixture
def ui(qapp, app):
    with open_ui(app.runtime) as instance:
        yield instance


def list_row_texts(dialog):
    return [dialog.list.item(row).text() for row in range(dialog.list.count())]


def test_overwrite_requires_approval_and_backup_can_be_restored(ui, app, model, work_directory):
    (file := work_directory / "plan.txt").write_text("old")
    app.set_master_switch(True)
    app.set_channel_switch(True, "swarm")
    app.post("agent/command", command="refresh_state")
    driver = ScriptedTaskDriver(
        app, model, "Renew the plan", lambda: app.submit_task("Renew the plan", "swarm")
    )
    assert "Bad arguments" in driver.call_tool(
        "write_file", path="plan.txt", content="x", approved=f"overwrite {file}"
    )
    driver.call_and_answer("write_file", {"approve": False}, path="plan.txt", content="refused")
    assert file.read_text() == "old"
    request, _ = driver.call_and_answer("write_file", {"approve": True}, path="plan.txt", content="new")
    assert str(file) in request["text"] and driver.finish_task("It is renewed.")["files"] == [str(file)]
    assert file.read_text() == "new" and "It is renewed." in app.get("memory")["notes"][0]["text"]

    ui.perform_action(lambda: ui.window.open_task(driver.id))
    backups = ui.wait_until(lambda: ui.window.task_windows.get(driver.id)).backups
    ui.perform_action(ui.wait_until(lambda: backups.findChild(QPushButton)).click)
    ui.wait_until(lambda: "Restored" in backups.status_label.text() and len(backups.rows.items) == 2)
    assert file.read_text() == "old"

    newest, _ = app.get("files/backups", task=driver.id)["backups"]
    app.post(f"files/backups/{newest['id']}/restore")
    assert file.read_text() == "new" and "no backup 99" in app.post_expecting_error(
        "files/backups/99/restore", 404
    )


def test_notes_are_shown_as_text_and_deleted(ui, app):
    for text in ("<b>First</b>", "Second"):
        app.runtime.agent.run_blocking(app.runtime.dependencies.builtin_servers.memory.store_fact(text))
    dialog = MemoryDialog(ui.client, ui.window)
    ui.perform_action(dialog.show)
    assert (
        ui.wait_until(lambda: list_row_texts(dialog))[1].endswith("<b>First</b>")
        and not dialog.delete_button.isEnabled()
    )
    dialog.list.setCurrentRow(1)
    ui.perform_action(dialog.delete_button.click)
    ui.wait_until(lambda: len(list_row_texts(dialog)) == 1)
    assert [note["text"] for note in app.get("memory")["notes"]] == ["Second"]
    ui.perform_action(dialog.select_all.click)
    ui.perform_action(dialog.delete_button.click)
    ui.wait_until(dialog.hint.isVisible)


def test_knowledge_directory_is_added_indexed_and_removed(ui, app, work_directory):
    (work_directory / "a.md").write_text("needle")
    (work_directory / "b.pdf").write_text("not one")
    dialog = KnowledgeDialog(ui.client, ui.window)
    ui.perform_action(dialog.show)
    ui.perform_action(lambda: dialog.add_directory(str(app.home.data_directory)))
    assert "own folder" in ui.wait_until(dialog.message_label.text)
    ui.perform_action(lambda: dialog.add_directory(str(work_directory)))
    ui.wait_until(lambda: dialog.status_label.text() == "Up to date. 1 file skipped.")
    assert (
        list_row_texts(dialog) == [f"{work_directory}\n1 document"]
        and "b.pdf is damaged" in dialog.skipped.toPlainText()
    )
    dialog.list.setCurrentRow(0)
    ui.perform_action(dialog.remove_button.click)
    ui.wait_until(dialog.hint.isVisible)
    assert app.get("knowledge")["documents"] == 0
