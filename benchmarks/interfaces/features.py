"""Each function prepares an input of `size`, and returns the operation to measure for each interface."""

import json
import re
import subprocess
import time

import shiboken6
from PIL import Image

from app.store.conversations import ConversationRepository
from app.ui.chat.chat_pane import CONVERSATION_PREFIX, PAGE_SIZE
from benchmarks.interfaces.bench import COUNTER_PAGE, TIMEOUT_SECONDS, generate_text, unique_numbers
from tests.support.model import HANG, call, finish
from tests.support.swarm import build_delegation, build_script


def prepare_message(bench, size):
    return bench.build_chat_operations(generate_text(size), "talk")


def prepare_photo(bench, size):
    side = round((size * 1_000_000) ** 0.5)
    Image.effect_noise((side // 4, side // 4), 40).resize((side, side)).save(
        file := bench.directory / "photo.jpg"
    )
    return bench.build_chat_operations("What is this?", "talk", [file])


def prepare_conversation(bench, size):
    """The window's time includes opening the conversation."""
    name = f"{CONVERSATION_PREFIX}long"
    repository = ConversationRepository(bench.api.runtime.dependencies.database)

    async def insert_messages():
        await repository.open_conversation(name)
        for number in range(size):
            await repository.add_message(name, ("user", "assistant")[number % 2], generate_text(300))

    def run_via_window():
        chat = bench.ui.window.chat
        bench.ui.perform_action(lambda: (chat.discard_conversation(name), chat.open_conversation(name)))
        bench.ui.wait_until(lambda: len(chat.messages.items) >= min(size, PAGE_SIZE))
        operations["window"]()

    bench.api.runtime.chat.run_blocking(insert_messages())
    operations = bench.build_chat_operations("And now?", name)
    return operations | {"window": run_via_window}


def prepare_steps(bench, size):
    def reply_to_step(request):
        if not request.reply_count:
            return [call("navigate", url=url)]
        return [call("click", ref=request.find_ref("Add"))] if request.reply_count < size else finish()

    url, bench.model.step = bench.site.add_page("/", COUNTER_PAGE), reply_to_step
    return bench.build_task_operations("browser_use", f"Count on {url}")


def prepare_direct_calls(bench, size):
    """An external client calls the browser tools directly."""

    def click_counter(call_tool):
        ref = int(
            re.search(r'\[(\d+)\] button "Add"', call_tool("navigate", url=f"{url}?{next(unique_numbers)}"))[
                1
            ]
        )
        for _ in range(size - 1):
            call_tool("click", ref=ref)

    def call_via_http(tool, **arguments):
        result = bench.api.post(
            "agent/clients/c/calls", channel="browser_use", tool=tool, arguments=arguments
        )
        assert result["ok"], result
        return result["text"]

    url = bench.site.add_page("/", COUNTER_PAGE)
    return {
        "http": lambda: click_counter(call_via_http),
        "mcp": lambda: click_counter(
            lambda tool, **arguments: bench.call_mcp_tool(f"browser_{tool}", **arguments)
        ),
    }


def prepare_desktop(bench, size):
    """Type lines into an editor that is open."""

    def reply_to_step(request):
        if "textbox" not in request.text:
            return [call("wait", seconds=5)]
        typed_count = sum(
            call["function"]["name"] == "write" for m in request.messages for call in m.get("tool_calls", ())
        )
        return [call("write", text=f"Line {next(unique_numbers)}\n")] if typed_count < size else finish()

    editor = bench.enter_context(
        subprocess.Popen(["mousepad", "--disable-server"], stderr=subprocess.DEVNULL)
    )
    bench.callback(editor.kill)
    bench.model.step = reply_to_step
    return bench.build_task_operations("computer_use", "Write the lines")


def prepare_remote(bench, size):
    def run_remote_turn(turn):
        for number in range(size):
            turn.simulate_tool_use("read_file", {"path": f"{number}.txt"}, generate_text(500))
            for word in generate_text(100).split():
                turn.send_text(f"{word} ")

    bench.remote.script = run_remote_turn
    return bench.build_task_operations("openclaw", "Read the files")


def prepare_delegation(bench, size):
    """Delegate in batches of five."""
    queries = [build_delegation("librarian", f"Look up {number}") for number in range(size)]
    orchestrator = build_script(*(queries[index : index + 5] for index in range(0, size, 5)))
    bench.model.step = lambda request: orchestrator(request) if request.task == "Research" else finish()
    return bench.build_task_operations("swarm", "Research")


def prepare_page(bench, size):
    rows = "".join(f"<tr><td>Order {n}<td>{generate_text(60)}<td><a href=/{n}>Open</a>" for n in range(size))
    url = bench.site.add_page("/", f"<table>{rows}</table>")
    calls = [call("navigate", url=url), call("find", text=f"Order {size - 1}")]
    bench.model.step = lambda request: calls[request.reply_count : request.reply_count + 1] or finish()
    return bench.build_task_operations("browser_use", f"Find the last order on {url}")


def prepare_plugin(bench, size):
    operations = bench.build_task_operations("user_plugin", f'quick.emit_text {{"text": "{size}"}}')
    bench.model.assessment = lambda request: [
        call(next(name for name in request.tools if name.endswith("emit_text")), text=str(size))
    ]
    return operations


def prepare_queue(bench, size):
    """Submit `size` tasks, read the state and cancel them all."""

    def submit_tasks():
        return [bench.api.submit_task(f"Wait {number}", "swarm") for number in range(size)]

    def run_via_http():
        submit_tasks()
        bench.api.get("agent/state")
        assert len(bench.api.post("agent/stop")["tasks"]) == size

    def run_via_mcp():
        submit_tasks()
        assert len(json.loads(bench.call_mcp_tool("get_status"))["active_tasks"]) == size
        bench.api.post("agent/stop")

    def run_via_window():
        submit_tasks()
        bench.ui.wait_until(lambda: len(bench.ui.client.active_tasks) == size, TIMEOUT_SECONDS)
        bench.ui.perform_action(bench.ui.client.stop_all)
        bench.ui.wait_until(lambda: not bench.ui.client.active_tasks, TIMEOUT_SECONDS)

    bench.model.step = lambda request: HANG
    return {
        "http": run_via_http,
        "cli": lambda: (submit_tasks(), bench.cli("cancel", "--all")),
        "mcp": run_via_mcp,
        "window": run_via_window,
    }


def prepare_history(bench, size):
    def run_via_window():
        results_model = bench.open_window("history").search_model
        for query, expects_rows in (("absent", False), ("report sales", True)):
            bench.ui.perform_action(lambda query=query: results_model.search_tasks(query, None))
            bench.ui.wait_until(
                lambda expects_rows=expects_rows: bool(results_model.rowCount()) == expects_rows,
                TIMEOUT_SECONDS,
            )

    bench.store_tasks(size)
    queries = ("absent", "report sales")
    return {
        "http": lambda: [bench.api.get("agent/search", query=query) for query in queries],
        "cli": lambda: [bench.cli("search", query) for query in queries],
        "window": run_via_window,
    }


def prepare_export(bench, size):
    def run_via_http():
        assert bench.api.http.get("/api/agent/export").text.count('{"row"') == size

    bench.store_tasks(size)
    return {"http": run_via_http, "cli": lambda: bench.cli("export")}


def prepare_knowledge(bench, size):
    """Index documents that have all changed, and search them."""

    def rewrite_documents():
        for number in range(size):
            (directory / f"{number}.md").write_text(
                f"# Note {number}\n\n{generate_text(3000)} edition{next(unique_numbers)}"
            )

    def run_via_http():
        bench.api.post("knowledge/index")
        assert bench.api.get("knowledge/search", query="open orders")["passages"]

    def run_via_window():
        """The window has no search, so it only indexes."""
        dialog = bench.open_window("knowledge")
        dialog.status_label.show_text("")
        bench.ui.wait_until(lambda: dialog.status_label.text() == "Up to date.", TIMEOUT_SECONDS)
        dialog.hide()

    (directory := bench.directory / "documents").mkdir()
    bench.api.post("knowledge/folders", path=str(directory))
    bench.before_each = rewrite_documents
    return {
        "http": run_via_http,
        "cli": lambda: (bench.cli("knowledge", "index"), bench.cli("knowledge", "search", "open orders")),
        "window": run_via_window,
    }


def prepare_memory(bench, size):
    async def insert_notes():
        for number in range(size):
            await bench.api.runtime.dependencies.builtin_servers.memory.store_fact(
                f"Note {number}: {generate_text(200)}"
            )

    def run_via_window():
        dialog = bench.open_window("memory")
        bench.ui.wait_until(dialog.list.count, TIMEOUT_SECONDS)
        shiboken6.delete(bench.ui.window_manager.windows.pop("memory"))

    bench.api.runtime.agent.run_blocking(insert_notes())
    return {
        "http": lambda: bench.api.get("memory"),
        "cli": lambda: bench.cli("memory"),
        "window": run_via_window,
    }


def prepare_routine(bench, size):
    def run_via_window():
        page = bench.open_routine_page()
        previous_task_id = page.card and page.card.task.id
        bench.ui.wait_until(page.run_tab.run_button.isEnabled)
        bench.ui.perform_action(page.run_tab.run_button.click)
        bench.ui.wait_until(
            lambda: page.card and page.card.task.id != previous_task_id and page.card.task.ended,
            TIMEOUT_SECONDS,
        )
        assert page.card.task.status == "completed", page.card.task

    bench.add_routine(size)
    return {
        "http": lambda: bench.submit_and_wait(lambda: bench.api.post("agent/routines/Count/run")["id"]),
        "cli": lambda: bench.cli("routines", "run", "Count"),
        "window": run_via_window,
    }


def prepare_batch(bench, size):
    def write_new_table():
        nonlocal table
        table = bench.directory / f"people{next(unique_numbers)}.csv"
        table.write_text("who\n" + "".join(f"p{next(unique_numbers)}\n" for _ in range(size)))

    def run_via_window():
        page, notification_count = bench.open_routine_page(), len(bench.ui.notifications)
        page.tabs.setCurrentWidget(tab := page.rows_tab)
        bench.ui.perform_action(lambda: tab.use_file(table))
        bench.ui.wait_until(
            lambda: tab.batch and tab.batch.order.path == str(table) and tab.start_button.isVisible()
        )
        bench.ui.perform_action(tab.start_button.click)
        bench.ui.wait_until(lambda: len(bench.ui.notifications) > notification_count, TIMEOUT_SECONDS)
        assert bench.ui.notifications[-1][1].startswith(f"{size} of {size} "), bench.ui.notifications

    def run_via_http():
        bench.api.post("agent/routines/Count/rows", path=str(table))
        while (batch := bench.api.get("agent/routines/Count/rows", rows=False))["status"] != "idle":
            time.sleep(0.05)
        assert batch["counts"]["done"] == size, batch

    bench.add_routine(1)
    table, bench.before_each = None, write_new_table
    return {
        "http": run_via_http,
        "cli": lambda: bench.cli("routines", "rows", "Count", str(table)),
        "window": run_via_window,
    }


def prepare_handoff(bench, size):
    def run_via_http():
        bench.submit_and_wait(lambda: bench.api.post("agent/runs", text=text)["entries"][-1]["task_id"])

    def run_via_window():
        dialog = bench.open_window("handoff")
        bench.ui.perform_action(lambda: dialog.open_file(str(file)))
        bench.ui.wait_until(dialog.start_button.isEnabled)
        bench.ui.perform_action(dialog.start_button.click)
        bench.ui.wait_until(lambda: dialog.note.text() == f"{size} of {size} succeeded.", TIMEOUT_SECONDS)

    text = "## Computed Golden Path\n\n" + "".join(f"{n + 1}. Review module {n}\n" for n in range(size))
    (file := bench.directory / "handoff.md").write_text(text)
    return {
        "http": run_via_http,
        "cli": lambda: bench.cli("orchestrate", str(file)),
        "window": run_via_window,
    }


# By feature name: its function, the unit of its size, a small size and the usual size.
FEATURES = {
    "message": (prepare_message, "characters", 20, 2000),
    "photo": (prepare_photo, "megapixels", 0.1, 5),
    "conversation": (prepare_conversation, "messages", 2, 200),
    "steps": (prepare_steps, "steps", 1, 10),
    "direct": (prepare_direct_calls, "calls", 1, 10),
    "desktop": (prepare_desktop, "steps", 1, 5),
    "remote": (prepare_remote, "tool uses", 1, 20),
    "delegation": (prepare_delegation, "delegations", 1, 10),
    "page": (prepare_page, "table rows", 5, 500),
    "plugin": (prepare_plugin, "characters", 10, 3000),
    "queue": (prepare_queue, "tasks", 1, 50),
    "history": (prepare_history, "stored tasks", 10, 1000),
    "export": (prepare_export, "stored tasks", 1, 200),
    "knowledge": (prepare_knowledge, "documents", 2, 100),
    "memory": (prepare_memory, "notes", 1, 100),
    "routine": (prepare_routine, "steps", 1, 10),
    "rows": (prepare_batch, "rows", 1, 20),
    "handoff": (prepare_handoff, "entries", 1, 20),
}
