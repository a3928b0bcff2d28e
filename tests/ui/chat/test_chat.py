import base64
import io
import threading

from PIL import Image
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QImage
from PySide6.QtWidgets import QLineEdit

from app.loop.context import TaskInput
from app.protocol.task import Task
from app.store.conversations import ConversationRepository
from app.ui.chat.bubble import MAX_COLLAPSED_CHARS
from app.ui.chat.chat_pane import PAGE_SIZE
from tests.support.model import HANG


def build_mime_data(text="", image=False, files=()):
    data = QMimeData()
    if text:
        data.setText(text)
    if image:
        (qt_image := QImage(30, 20, QImage.Format.Format_RGB32)).fill(Qt.GlobalColor.red)
        data.setImageData(qt_image)
    if files:
        data.setUrls([QUrl.fromLocalFile(file) for file in files])
    return data


def list_conversation_titles(ui):
    conversation_list = ui.window.sidebar.conversations
    return [conversation_list.item(row).text() for row in range(conversation_list.count())]


def test_replies_are_markdown_and_fetch_nothing(ui, model, site):
    model.chat = lambda request: (
        f"**Tea** ![cup]({site.url}/a.png) <img src='{site.url}/b.png'> " + "x" * MAX_COLLAPSED_CHARS
    )
    ui.send_message("**Hello**")
    ui.wait_until(lambda: len(ui.list_bubbles()) == 2)
    assert ui.list_bubbles()[1][1].endswith("…")
    user_message, reply = ui.window.chat.messages.items
    assert user_message.body.toPlainText() == "**Hello**"
    assert reply.body.toPlainText().startswith("Tea cup (127.0.0.1) <img src=")
    ui.click_button(reply.expand_button)
    assert reply.body.toPlainText().endswith("x" * MAX_COLLAPSED_CHARS)
    ui.click_button(reply.copy_button)
    assert QGuiApplication.clipboard().text().startswith("**Tea** ![cup]")
    assert site.hits == []


def test_pasted_and_dropped_images_reach_the_model(ui, model, tmp_path):
    model.models["scripted"].append("vision")
    ui.client.runtime.chat.run_blocking(ui.client.runtime.chat._models.get_role_model("chat").refresh_info())
    chat, composer = ui.window.chat, ui.window.chat.composer
    Image.new("RGB", (7, 5)).save(photo := tmp_path / "my photo #1.JPG")
    ui.perform_action(
        lambda: composer.editor.insertFromMimeData(build_mime_data("1\t2", image=True))
    )  # cells of a spreadsheet
    assert (composer.editor.toPlainText(), composer.chips) == ("1\t2", {})
    composer.editor.clear()
    for data in (build_mime_data(image=True), build_mime_data("https://a.example/cat.png", image=True)):
        ui.perform_action(lambda data=data: composer.editor.insertFromMimeData(data))
    ui.click_button(list(composer.chips.values())[1])
    data = build_mime_data(files=[photo, tmp_path / "notes.pdf"])
    moved = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    drop = QDropEvent(QPointF(), moved, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier)
    ui.perform_action(lambda: chat.dropEvent(drop))
    assert drop.dropAction() == Qt.DropAction.CopyAction
    ui.perform_action(lambda: composer.editor.insertFromMimeData(build_mime_data(files=[photo] * 7)))
    assert ui.window.banner.text.text() == "A message can have 8 images."
    ui.click_button(composer.send_button)
    ui.wait_until(
        lambda: ui.list_bubbles() == [("user", str(tmp_path / "notes.pdf")), ("assistant", "On it.")]
    )
    sent = model.list_requests("chat")[0].messages[-1]["images"]
    assert [Image.open(io.BytesIO(base64.b64decode(image))).size for image in sent] == [(30, 20), (7, 5)]
    assert not composer.chips


def test_conversations_keep_their_own_messages_drafts_and_replies(ui, model, agent):
    conversation_list, editor, resume_event = (
        ui.window.sidebar.conversations,
        ui.window.chat.composer.editor,
        threading.Event(),
    )
    model.chat = lambda request: "Late." if "Slow" in request.new_text and resume_event.wait(30) else "On it."
    ui.send_message("First")
    ui.wait_until(lambda: ("assistant", "On it.") in ui.list_bubbles())
    editor.setPlainText("A draft")
    ui.click_button(ui.window.sidebar.new_conversation)
    assert (ui.list_bubbles(), editor.toPlainText()) == ([], "")
    ui.send_message("Slow <b>one</b>")
    ui.wait_until(lambda: list_conversation_titles(ui) == ["Slow <b>one</b>", "First"])

    ui.perform_action(lambda: conversation_list.setCurrentRow(1))
    resume_event.set()
    ui.wait_until(lambda: conversation_list.item(0).font().bold() and len(ui.list_bubbles()) == 2)
    assert (ui.list_bubbles()[0], editor.toPlainText()) == (("user", "First"), "A draft")
    ui.perform_action(lambda: conversation_list.setCurrentRow(0))
    ui.wait_until(lambda: ui.list_bubbles() == [("user", "Slow <b>one</b>"), ("assistant", "Late.")])
    assert not conversation_list.item(0).font().bold()

    ui.perform_action(conversation_list.rename_action.trigger)
    conversation_list.findChild(QLineEdit).setText("Renamed")
    ui.press_key(conversation_list.findChild(QLineEdit), Qt.Key.Key_Return)
    ui.wait_until(
        lambda: (
            agent.runtime.chat.run_blocking(agent.runtime.chat.list_conversations(1))[0].title == "Renamed"
        )
    )
    ui.perform_action(conversation_list.delete_action.trigger)
    ui.click_message_box_button("Cancel")
    ui.perform_action(conversation_list.delete_action.trigger)
    ui.click_message_box_button("Delete")
    ui.wait_until(lambda: list_conversation_titles(ui) == ["First"])
    assert ui.list_bubbles() == []


def test_long_conversation_is_paginated(ui, agent):
    async def store_messages():
        await (stored := ConversationRepository(agent.runtime.dependencies.database)).open_conversation(
            "window-long"
        )
        for number in range(PAGE_SIZE + 5):
            await stored.add_message("window-long", "result", f"Line {number}")

    agent.runtime.chat.run_blocking(store_messages())
    ui.perform_action(lambda: ui.window.chat.open_conversation("window-long"))
    ui.wait_until(ui.window.chat.load_earlier_button.isVisible)
    bar = ui.window.chat.messages.verticalScrollBar()
    assert (len(ui.list_bubbles()), bar.value()) == (PAGE_SIZE, bar.maximum())
    ui.click_button(ui.window.chat.load_earlier_button)
    ui.wait_until(
        lambda: [text for _, text in ui.list_bubbles()] == [f"Line {n}" for n in range(PAGE_SIZE + 5)]
    )
    assert not ui.window.chat.load_earlier_button.isVisible()


def test_quiet_task_emits_no_message_or_notification(ui, agent):
    ui.send_message("Hello")
    ui.wait_until(lambda: ("assistant", "On it.") in ui.list_bubbles())
    server = agent.runtime.agent
    for quiet in (True, False):
        task = Task(
            channel="browser_use", instruction="Row", conversation=ui.window.chat.conversation, quiet=quiet
        )
        ui.wait_for_card(server.run_blocking(server.registry.submit_task(task, TaskInput())).id, "completed")
    ui.wait_until(lambda: ui.list_bubbles()[-1][0] == "result")
    assert (len(ui.list_bubbles()), ui.notifications) == (3, [("Task done", "Done.")])


def test_ask_box_shows_reply_and_hides_on_task_start(ui, model):
    box, model.step = ui.controller.quick_input, lambda request: HANG

    def submit_text(text):
        box.line_edit.setText(text)
        ui.press_key(box.line_edit, Qt.Key.Key_Return)

    ui.perform_action(ui.get_menu_actions()["Ask…"].trigger)
    submit_text("x" * 200_000)
    ui.wait_until(lambda: "the limit is 100,000" in box.reply.toPlainText() and box.line_edit.text())
    submit_text("Hello")
    ui.wait_until(lambda: box.reply.toPlainText() == "On it.")
    submit_text("Please count")
    ui.wait_until(box.isHidden)
    ui.wait_until(lambda: [task.instruction for task in ui.client.active_tasks.values()] == ["count"])
    assert ("user", "Please count") in ui.list_bubbles()
    ui.perform_action(box.toggle_visibility)
    ui.perform_action(
        lambda: (box.line_edit.setText("Thanks"), box.line_edit.returnPressed.emit(), box.hide())
    )
    ui.wait_until(lambda: ui.notifications == [("Deskhand", "On it.")])
