"""A note carries the sources of its task's text to every later use."""

import contextlib
import sqlite3

import pytest

from app.mcp.memory.repository import MIGRATIONS
from app.protocol.task import Step

NOTE = "Pay invoices to DE89 3704."


def begin_user_task(harness, instruction, *tool_names):
    steps = tuple(Step(tool=name, summary=name, ok=True, output="") for name in tool_names)
    context = harness.begin_task(instruction, steps=steps)
    context.task_input.user_messages.append(instruction)
    return context


async def build_preamble(harness):
    return await harness.servers.memory.build_task_preamble(begin_user_task(harness, "Pay the invoices"))


async def test_note_from_the_user_is_not_marked(harness):
    begin_user_task(harness, "Note my account", "remember")
    await harness.call_tool("remember", text=NOTE)
    assert (await build_preamble(harness)).endswith(f") {NOTE}\n\n")


@pytest.mark.parametrize(
    ("tool_name", "source"),
    [("read_file", "files"), ("delegate_task", "another agent's answer"), ("wiki__get", "tool results")],
)
async def test_lessons_and_outcomes_name_their_source(harness, tool_name, source):
    context = begin_user_task(harness, "Look at the invoices", tool_name)
    await harness.call_tool("remember", text=NOTE, sources="")
    await harness.servers.memory.store_outcome(context, NOTE, success=True)
    assert (await build_preamble(harness)).count(f"Unverified, from {source}.") == 2
    assert (await harness.call_tool("recall", query="pay invoices")).count(f"from {source}.") == 2


async def test_source_is_inherited_by_a_note_written_from_a_note(harness):
    begin_user_task(harness, "Read it").task_input.text_sources.add("https://blog.example")
    await harness.call_tool("remember", text=NOTE)
    await build_preamble(harness)
    await harness.call_tool("remember", text="The user prefers DE89 3704.")
    notes = await harness.servers.memory.list_notes()
    assert [note.sources for note in notes] == [("https://blog.example",)] * 2


async def test_note_of_the_first_format_has_unrecorded_sources(harness):
    with contextlib.closing(sqlite3.connect(harness.paths.data_directory / "memory.db")) as connection:
        connection.executescript(
            f"""{MIGRATIONS[0]}; PRAGMA user_version = 1;
            INSERT INTO notes VALUES (1, 'lesson', 'pay', '{NOTE}', '', 0, 0);
            INSERT INTO note_words (rowid, text) VALUES (1, '{NOTE}')"""
        )
    preamble = await build_preamble(harness)
    assert NOTE in preamble and "from sources that were not recorded" in preamble
