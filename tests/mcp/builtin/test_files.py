import os
import time

import pytest

from app.mcp.files import backups, queries
from app.protocol.errors import ConflictError, NotFoundError
from app.system import file_reading

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


async def test_only_tools_that_change_nothing_are_marked_read_only(harness):
    mutating_tools = set()
    for name in ("files", "knowledge", "memory"):
        tools = await (await harness.servers.get_server(name)).list_tools()
        read_only_tools = {tool.name for tool in tools if tool.annotations.read_only_hint}
        mutating_tools |= {tool.name for tool in tools} - read_only_tools
        assert {
            tool.name for tool in await (await harness.servers.get_server(name, True)).list_tools()
        } == read_only_tools
        assert not any({"task", "approved", "reach"} & set(t.input_schema["properties"]) for t in tools)
    assert mutating_tools == {"write_file", "move_file", "remember"}


async def test_writing_and_moving_to_new_paths_needs_no_approval(harness, directory):
    await harness.call_tool("write_file", path="notes/新.md", content='{"a": 1}')
    await harness.call_tool("move_file", source="notes/新.md", destination="old/a.md")
    await harness.call_tool("move_file", source="old", destination="notes")
    assert not harness.risks and not harness.context.task_input.read_local_data
    assert harness.context.files[0] == str(directory / "notes" / "新.md")
    assert await harness.call_tool("read_file", path="notes/old/a.md") == '{"a": 1}'
    assert harness.context.task_input.read_local_data
    assert "a.md (8 bytes" in await harness.call_tool("list_files", path="notes/old")


async def test_overwrite_needs_approval_and_restore_is_reversible(harness, create_file):
    file, files = create_file("a.txt", b"old \xff"), harness.servers.files
    await harness.call_tool("write_file", path="a.txt", content="new")
    assert [risk.kind for risk in harness.risks] == ["overwrite"] and str(file) in harness.risks[0].question
    [backup] = await files.backups.list_backups(harness.context.task.id)
    assert not await files.backups.list_backups("another")
    file.write_text("edited since")
    await files.restore_backup(backup.id)
    assert file.read_bytes() == b"old \xff"
    newest, _ = await files.backups.list_backups(None)
    await files.restore_backup(newest.id)
    assert file.read_text() == "edited since"


async def test_moving_onto_a_file_needs_approval_and_creates_a_backup(harness, create_file):
    create_file("a.txt", "mine")
    target = create_file("done/a.txt", "theirs")
    await harness.call_tool("move_file", source="a.txt", destination="done")
    assert target.read_text() == "mine" and harness.risks[0].kind == "overwrite"
    assert [backup.size for backup in await harness.servers.files.backups.list_backups(None)] == [6]


async def test_file_that_appears_after_planning_is_not_overwritten(harness, create_file):
    plan = await harness.servers.plan_call(
        harness.context, "write_file", {"path": "a.txt", "content": "mine"}
    )
    file = create_file("a.txt", "theirs")
    result = await harness.send_call("write_file", plan.arguments)
    assert not result.ok and "approval" in result.text and file.read_text() == "theirs"


async def test_new_auto_executed_file_needs_approval(harness):
    await harness.call_tool("write_file", path=".gitignore", content="")
    assert not harness.risks
    for path in (".git/hooks/pre-commit", ".zshenv", "Library/LaunchAgents/a.plist"):
        await harness.call_tool("write_file", path=path, content="")
    assert [risk.kind for risk in harness.risks] == ["script"] * 3


@posix_only
async def test_overwrite_preserves_bom_line_endings_and_mode(harness, create_file):
    (file := create_file("run.bat", b"\xef\xbb\xbfone\r\ntwo\r\n")).chmod(0o750)
    text = await harness.call_tool("read_file", path="run.bat")
    assert text == "one\ntwo\n"
    await harness.call_tool("write_file", path="run.bat", content=text + "three\n")
    assert file.read_bytes() == b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n"
    assert file.stat().st_mode & 0o777 == 0o750


@posix_only
@pytest.mark.parametrize(
    "path",
    [
        "../workshop/private.txt",
        "missing/../../workshop/private.txt",
        "door/private.txt",
        "door/new.txt",
        "shortcut.txt",
        "dangling.txt",
        "apps/deskhand/private.txt",
        "apps/../apps/deskhand/new.txt",
        "homeward/private.txt",
    ],
)
async def test_paths_outside_the_grant_or_in_the_data_directory_are_rejected(
    harness, create_file, directory, path
):
    protected_files = [
        create_file("../workshop/private.txt", "classified"),
        create_file("apps/deskhand/private.txt", "classified"),
    ]
    create_file("mine.txt")
    links = {
        "door": protected_files[0].parent,
        "shortcut.txt": protected_files[0],
        "homeward": harness.paths.data_directory,
    }
    for name, target in {**links, "dangling.txt": protected_files[0].with_name("new.txt")}.items():
        (directory / name).symlink_to(target)
    for tool, arguments in [
        ("read_file", {"path": path}),
        ("list_files", {"path": path}),
        ("search_files", {"path": path, "text": "classified"}),
        ("write_file", {"path": path, "content": "x"}),
        ("move_file", {"source": path, "destination": "got.txt"}),
        ("move_file", {"source": "mine.txt", "destination": path}),
    ]:
        error_message = await harness.call_expecting_error(tool, **arguments)
        assert "outside the granted" in error_message or "Deskhand's own" in error_message
    assert await harness.call_tool("search_files", text="classified") == "Nothing matches."
    assert all(
        file.read_text() == "classified" and not file.with_name("new.txt").exists()
        for file in protected_files
    )


@posix_only
async def test_link_is_moved_as_a_link_and_a_restore_does_not_follow_one(harness, create_file, directory):
    file, other = create_file("a.txt", "old"), create_file("b.txt", "other")
    (directory / "link").symlink_to(file)
    await harness.call_tool("move_file", source="link", destination="renamed")
    assert (directory / "renamed").is_symlink() and file.exists()
    await harness.call_tool("write_file", path="a.txt", content="new")
    file.unlink()
    file.symlink_to(other)
    with pytest.raises(ConflictError, match="somewhere else"):
        await harness.servers.files.restore_backup(1)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_error"),
    [
        ("read_file", {"path": "none.txt"}, "none.txt"),
        ("read_file", {"path": "sub"}, "is a folder"),
        ("read_file", {"path": "sub/wide.txt"}, "not UTF-8"),
        ("read_file", {"path": "a\0"}, "null"),
        ("read_file", {"path": "a.txt", "offset": 9}, "past the end"),
        ("read_file", {"path": "x" * 5000}, "Cannot"),
        ("list_files", {"path": "x" * 5000}, "Cannot"),
        (
            "search_files",
            {"path": "x" * 5000, "name": "a"},
            "Cannot" if os.name == "posix" else "There is no",
        ),
        ("search_files", {}, "Give a name"),
        ("write_file", {"path": "sub", "content": ""}, "is a folder"),
        ("write_file", {"path": "a.txt/b", "content": ""}, "Cannot write"),
        ("write_file", {"path": "a.docx", "content": ""}, "Only text"),
        ("move_file", {"source": "none", "destination": "b"}, "There is no"),
        ("move_file", {"source": "a.txt", "destination": "a.txt"}, "the same"),
        ("move_file", {"source": "sub", "destination": "sub/in"}, "into itself"),
        ("move_file", {"source": "sub", "destination": "a.txt"}, "already exists"),
        ("move_file", {"source": "apps", "destination": "b"}, "Deskhand's own"),
    ],
)
async def test_invalid_call_error_names_the_cause(harness, create_file, tool, arguments, expected_error):
    file = create_file("a.txt", "kept")
    create_file("sub/wide.txt", "text".encode("utf-16"))
    assert expected_error in await harness.call_expecting_error(tool, **arguments)
    assert file.read_text() == "kept"


@posix_only
async def test_named_pipe_is_rejected_without_blocking(harness, directory):
    os.mkfifo(directory / "pipe")
    assert "not an ordinary file" in await harness.call_expecting_error("read_file", path="pipe")


async def test_file_too_large_to_back_up_is_not_overwritten(harness, create_file, monkeypatch):
    monkeypatch.setattr(file_reading, "MAX_FILE_BYTES", 3)
    file = create_file("a.txt", "four")
    assert "the limit is 3" in await harness.call_expecting_error("write_file", path="a.txt", content="")
    assert file.read_text() == "four"


async def test_long_file_is_paginated(harness, create_file):
    create_file("a.txt", "x" * queries.PAGE_CHARS + "end")
    assert f"offset={queries.PAGE_CHARS}" in await harness.call_tool("read_file", path="a.txt")
    assert await harness.call_tool("read_file", path="a.txt", offset=queries.PAGE_CHARS) == "end"


async def test_search_by_name_and_by_text(harness, create_file):
    top, deep = create_file("Top.py", "a\nSTRASSE (x)\n"), create_file("src/deep.py", "b")
    create_file("picture.png", b"\x89\0")
    assert (await harness.call_tool("search_files", name="**/*.py")).split("\n") == [str(top), str(deep)]
    assert await harness.call_tool("search_files", name="top") == str(top)
    output = await harness.call_tool("search_files", text="straße (")
    assert output.startswith(f"{top}:2: STRASSE (x)") and "were not searched" in output


async def test_missing_or_ambiguous_grant_is_explained_in_the_error(start_harness, create_file):
    assert "files.folders" in await start_harness({"folders": []}).call_expecting_error("list_files")
    one, two = create_file("one/a").parent, create_file("two/a").parent
    harness = start_harness({"folders": [one, two]})
    assert str(two) in await harness.call_tool("list_files")
    assert "full path" in await harness.call_expecting_error("read_file", path="a")


async def test_backups_expire(harness, create_file, monkeypatch):
    create_file("a.txt", "old")
    await harness.call_tool("write_file", path="a.txt", content="new")
    future_time = time.time() + 31 * 86_400
    monkeypatch.setattr(backups, "time", type("Clock", (), {"time": lambda: future_time}))
    assert not await harness.servers.files.backups.list_backups(None)
    with pytest.raises(NotFoundError, match="expired"):
        await harness.servers.files.restore_backup(1)
