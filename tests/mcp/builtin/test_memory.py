import pytest

from app.mcp.memory import repository as notes
from app.protocol.errors import NotFoundError
from app.protocol.task import Step


async def test_later_task_receives_only_relevant_notes(harness, start_harness):
    await harness.call_tool("remember", text="Invoices are kept in the folder Finance/2026.")
    await harness.call_tool("remember", text="用户喜欢简短的周报。")
    await harness.close_servers()
    restarted = start_harness()
    output = await restarted.servers.memory.build_task_preamble(
        restarted.begin_task("Add up the invoice totals")
    )
    assert "Finance/2026" in output and "周报" not in output
    assert "简短" in await restarted.servers.memory.build_task_preamble(
        restarted.begin_task("请写本周的周报")
    )
    assert (
        await restarted.servers.memory.build_task_preamble(
            restarted.begin_task("What is the weather in Oslo?")
        )
        == ""
    )
    assert "Finance" in await restarted.call_tool("recall", query='"invoices" AND (')


async def test_reflection_stores_one_note_with_the_outcome_and_failed_steps(harness):
    memory = harness.servers.memory
    failed_step = Step(tool="read_file", summary="Read plan.txt", ok=False, output="No such file")
    await memory.store_outcome(harness.begin_task("Summarise the launch plan"), "No luck", success=False)
    await memory.store_outcome(
        harness.begin_task("Summarise the launch plan", steps=(failed_step,)), "In May.", success=True
    )
    [note] = await memory.list_notes()
    assert "Result: In May." in note.text and "Read plan.txt: No such file" in note.text
    assert "In May." in await memory.build_task_preamble(harness.begin_task("Mail the launch plan"))
    assert await memory.build_task_preamble(harness.begin_task("Summarise my inbox")) == ""


@pytest.mark.parametrize("had_read", [False, True])
async def test_note_from_local_data_counts_as_local_data(harness, had_read):
    harness.context.task_input.read_local_data = had_read
    await harness.call_tool("remember", text="The budget is 4,000.")
    assert await harness.servers.memory.build_task_preamble(
        next_context := harness.begin_task("Check the budget")
    )
    assert next_context.task_input.read_local_data == had_read


async def test_neither_secrets_nor_deleted_notes_are_on_the_disk(harness):
    memory = harness.servers.memory
    await harness.call_tool("remember", text="Log in with hunter2-secret")
    await memory.store_outcome(
        harness.begin_task("Use hunter2-secret"), "x" * 590 + " hunter2-secret", success=True
    )
    await harness.call_tool("remember", text="The code word is zanzibar")
    with pytest.raises(NotFoundError, match="no note 9"):
        await memory.delete_notes([1, 9])
    assert await memory.delete_notes([3]) == 1
    stored = b"".join(file.read_bytes() for file in harness.paths.data_directory.glob("memory.db*"))
    assert b"{{password}}" in stored and b"hunter" not in stored and b"zanzibar" not in stored
    assert await memory.delete_notes(None) == 2


async def test_old_outcomes_are_evicted_and_explicit_notes_are_retained(harness, monkeypatch):
    monkeypatch.setattr(notes, "MAX_OUTCOMES", 2)
    await harness.call_tool("remember", text="A lesson")
    for number in range(4):
        await harness.servers.memory.store_outcome(harness.begin_task(f"Job {number}"), "Done", success=True)
    retained_notes = [note.text.split("\n")[0] for note in await harness.servers.memory.list_notes()]
    assert retained_notes == ["Task: Job 3", "Task: Job 2", "A lesson"]


async def test_empty_or_overlong_note_is_refused(harness):
    assert "empty" in await harness.call_expecting_error("remember", text=" ")
    assert "limit is 2,000" in await harness.call_expecting_error("remember", text="x" * 2001)
