"""Takes screenshots of the main windows, using the real app and browser with a scripted model.

    uv run python -m tests.ui.gallery FOLDER [--dark] [--mirrored] [--words plain|long|chinese|arabic]

Set QT_SCALE_FACTOR=2 for 200%. docs/window.png is main.png at 1.5.
"""

import argparse
import random
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

from tests.support.app import launch_runtime
from tests.support.model import HANG, ScriptedModel, call, finish
from tests.support.servers import Response, Site
from tests.support.window import open_ui

SHOP_HTML = """<title>Tea shop</title><body style="font: 28px sans-serif; margin: 60px"><h1>Tea shop</h1>
<p>Sencha, 100 g: €8.50<p>Assam, 100 g: €6.20<p>Oolong, 100 g: €11.00<p><a href="/prices.csv">Price list</a>
<p><label>Quantity <input></label>
<button onclick="fetch('/orders', {method: 'POST'})">Pay now</button>"""
PRICE_TABLE = "\n\n| Tea | 100 g |\n|---|--:|\n| Assam | €6.20 |\n| Sencha | €8.50 |\n| Oolong | €11.00 |"
SAMPLE_TEXTS = {
    "plain": (
        "Which tea in the shop is the cheapest?",
        "**Assam** is the cheapest, at €6.20 for 100 g." + PRICE_TABLE,
        "Order two packs of the cheapest",
        "On it.",
    ),
    "long": (
        "Compare the teas <b>in</b> the shop & " * 12 + "x" * 200,
        "# Teas\n1. One\n2. Two\n   - inner\n\n> Quote\n\n```\n"
        + "code " * 40
        + "\n```\n[Shop](https://example.com)",
        "Order " + "Donaudampfschifffahrtsgesellschaftskapitän" * 5,
        "Certainly, " * 30,
    ),
    "chinese": (
        "比较商店里各种茶叶的价格，并保存价目表",
        "**阿萨姆**最便宜。已保存价目表。" + PRICE_TABLE,
        "订两包最便宜的茶",
        "好的，马上处理。",
    ),
    "arabic": (
        "قارن أسعار الشاي في المتجر، واحفظ القائمة!",
        "شاي **أسام** هو الأرخص.\n\n- واحد\n- اثنان",
        "اطلب علبتين من الأرخص!",
        "حسنًا، سأبدأ الآن.",
    ),
}


def apply_dark_palette(application):
    palette = QPalette(QColor("#3a3d42"), QColor("#26282c"))
    for role, colour in {
        "Base": "#1b1d20",
        "AlternateBase": "#232529",
        "PlaceholderText": "#9aa0a8",
        "Highlight": "#2f6fed",
        "Link": "#7fb0ff",
    }.items():
        palette.setColor(QPalette.ColorRole[role], QColor(colour))
    application.setPalette(palette)


def configure_model(model, url, texts):
    compare, answer, _, reply = texts

    def handle_step(request):
        if not request.reply_count:
            return [call("navigate", url=url)]
        if request.task == compare:
            time.sleep(1)  # allow time for the step screenshot
            saves = request.reply_count == 1 and texts is not SAMPLE_TEXTS["plain"]
            return [call("click", ref=request.find_ref("Price list"))] if saves else finish(answer)
        if request.reply_count == 1:
            return [call("type", ref=request.find_ref("Quantity"), text="2")]
        return [call("click", ref=request.find_ref("Pay now"))] if request.reply_count == 2 else HANG

    def assess_turn(request):
        return [call("start_task", task=request.newest_turn, channels=["browser_use"])] * (
            request.newest_turn in texts
        )

    model.step, model.assessment, model.chat = handle_step, assess_turn, lambda request: reply


def insert_usage_rows(database):
    rng = random.Random(1)
    for days_ago in range(1, 30):
        for tier, name, cloud in (("local", "small-model", 0), ("frontier", "large-model", 1)):
            tokens, day = rng.randrange(60_000), (date.today() - timedelta(days_ago)).isoformat()
            row = (day, tier, name, cloud, tokens, 0, tokens // 3000, cloud * tokens * 3e-6, 0)
            database.queue_write("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)


def capture_windows(ui, api, url, texts, directory):
    def save_screenshot(name, widget):
        deadline = time.monotonic() + 0.7
        ui.wait_until(lambda: time.monotonic() > deadline)
        widget.grab().save(str(directory / f"{name}.png"))

    def save_window_screenshots(suffix, *names):
        for name in names:
            ui.perform_action(getattr(ui.window_manager, f"open_{name}"))
            save_screenshot(name + suffix, ui.window_manager.windows[name])
            ui.perform_action(ui.window_manager.windows[name].close)

    def run_until_status(text, status):
        ui.send_message(text)
        cards = ui.window.tasks.cards.values()
        return ui.wait_until(
            lambda: [c for c in cards if (c.task.instruction, c.task.status) == (text, status)], 120
        )[0].task

    ui.window.resize(1080, 680)  # the offscreen platform's screen is smaller
    save_screenshot("main-empty", ui.window)
    save_window_screenshots("-empty", "history", "usage", "backups", "handoff")
    api.enable_browser()
    insert_usage_rows(api.runtime.dependencies.database)
    for text in ("What can you do?", "Summarise my meeting notes"):
        ui.send_message(text)
        ui.wait_until(lambda: len(ui.list_bubbles()) == 2 and ui.list_bubbles()[1][1])
        ui.perform_action(ui.window.sidebar.new_conversation.click)
    api.send_message(f"The shop is at {url}", ui.window.chat.conversation)
    ui.client.run_command(
        ui.client, api.runtime.chat.rename_conversation(ui.window.chat.conversation, texts[2])
    )
    completed_task, waiting = run_until_status(texts[0], "completed"), run_until_status(texts[2], "waiting")
    save_screenshot("main", ui.window)
    for _ in range(2):
        api.submit_task(texts[2])
    save_screenshot("hud", ui.hud)
    for name, task in {"task": completed_task, "task-waiting": waiting}.items():
        ui.perform_action(lambda task=task: ui.window_manager.open_task(task.id))
        save_screenshot(name, ui.wait_until(lambda task=task: ui.window_manager.task_windows.get(task.id)))
    save_window_screenshots("", "history", "usage")
    ui.perform_action((box := ui.controller.quick_input).toggle_visibility)
    save_screenshot("ask-empty", box)
    box.line_edit.setText("And?")
    ui.perform_action(box.line_edit.returnPressed.emit)
    ui.wait_until(box.reply.toPlainText)
    save_screenshot("ask", box)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--mirrored", action="store_true", help="as in a right-to-left translation")
    parser.add_argument("--words", choices=SAMPLE_TEXTS, default="plain")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    application = QApplication([])
    QLocale.setDefault(QLocale("en_GB"))
    if arguments.dark:
        apply_dark_palette(application)
    if arguments.mirrored:
        application.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
    with ScriptedModel() as model, Site() as site, tempfile.TemporaryDirectory() as directory:
        url = site.add_page("/", SHOP_HTML)
        site.add_page("/prices.csv", Response("tea,price", headers={"Content-Disposition": "attachment"}))
        configure_model(model, url, SAMPLE_TEXTS[arguments.words])
        config = f"[browser]\ndownloads = '{directory}'"
        with launch_runtime(Path(directory, "home"), model, config) as api, open_ui(api.runtime) as ui:
            capture_windows(ui, api, url, SAMPLE_TEXTS[arguments.words], arguments.folder)


if __name__ == "__main__":
    main()
