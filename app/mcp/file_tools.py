"""The file tools of a browser task or a routine. They also reach the downloads directory."""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import platformdirs

from app.config.settings import Settings
from app.loop.context import TaskContext
from app.loop.tool import (
    BOOLEAN,
    STRING,
    Action,
    Planner,
    Risk,
    Tool,
    ToolCallObserver,
    ToolError,
    ToolResult,
    build_object_schema,
)
from app.mcp.builtin_servers import BuiltinServers
from app.mcp.files.access_policy import OutputAccessPolicy
from app.mcp.files.service import build_approval_key
from app.mcp.files.spreadsheets.formats import append_row, render_table, validate_table_path
from app.models.model import ToolSpec
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text
from app.screens.task_files import TableFile
from app.system.file_names import sanitize_file_name
from app.system.file_reading import translate_os_errors

FILE_TOOL_SPECS = (
    ToolSpec(
        "move_file",
        "Move or rename a file.",
        build_object_schema({"source": STRING, "destination": STRING}, keep_both=BOOLEAN),
    ),
    ToolSpec(
        "append_row",
        "Add a row to .xlsx or .csv; cells by heading.",
        build_object_schema(
            {
                "path": STRING,
                "cells": {"type": "object", "additionalProperties": {"type": ["string", "number"]}},
            },
            sheet=STRING,
        ),
    ),
)
_EXTENSION = re.compile(r"\.(?=\w*[A-Za-z])[A-Za-z0-9]{1,5}$")


@contextlib.contextmanager
def _translate_errors(path: object) -> Iterator[None]:
    try:
        with translate_os_errors(f"use {path}"):
            yield
    except DeskhandError as error:
        raise ToolError(str(error)) from error


class FileTools:
    """Implements TaskFiles."""

    def __init__(self, servers: BuiltinServers, settings: Settings, context: TaskContext) -> None:
        service, self._knowledge = servers.files, servers.knowledge
        downloads_directory = settings.browser.downloads or platformdirs.user_downloads_path()
        self._policy = OutputAccessPolicy(service.access_policy, downloads_directory)
        self._service = service.with_policy(self._policy)
        self._context = context

    def list_tools(self, observer: ToolCallObserver | None = None) -> list[Tool]:
        """These tools change the user's own files, so they need the switch for files."""
        planners: dict[str, Planner] = {"move_file": self._plan_move, "append_row": self._plan_append}
        return [
            Tool(
                spec.name, spec.description, spec.parameters, planners[spec.name], "swarm", observer=observer
            )
            for spec in FILE_TOOL_SPECS
        ]

    def find_file(self, relative_path: str) -> Path:
        with _translate_errors(relative_path):
            directories = self._policy.list_directories()
            paths = {
                self._policy.resolve_path(str(directory / relative_path))
                for directory in directories
                if (directory / relative_path).is_file()
            }
        if len(paths) == 1:
            return paths.pop()
        if paths:
            raise ToolError(
                f"Give the full path of one of these files: {', '.join(sorted(map(str, paths)))}."
            )
        raise ToolError(
            f"There is no file {relative_path} in {', '.join(map(str, directories))}. Give its full path."
        )

    async def plan_table_file(self, path: str) -> TableFile:
        file, risk = await asyncio.to_thread(self._resolve_table_file, path)
        is_overwrite, approval_key = await asyncio.to_thread(file.exists), build_approval_key(file, risk)

        async def write_rows(rows: Sequence[Sequence[str]]) -> Path:
            with _translate_errors(file):
                content = await asyncio.to_thread(render_table, file, rows)
                if not is_overwrite:  # a file may have appeared while the pages loaded
                    return self._record_file(await self._service.add_file(file, content, approval_key))
                await self._service.update_file(file, lambda _: content, self._context.task.id, approval_key)
            return self._record_file(file)

        return TableFile(file, risk, write_rows)

    async def plan_download_move(self, source: Path, path: str) -> Action:
        """`path` gets the download's extension if it has none."""
        if not await asyncio.to_thread(self._is_directory, path) and not _EXTENSION.search(path):
            path += source.suffix
        return await self._plan_move(str(source), path, keep_both=True)

    async def _plan_move(self, source: str, destination: str, keep_both: bool = False) -> Action:
        def resolve_paths() -> tuple[Path, Path, bool, Risk | None]:
            with _translate_errors(destination):
                source_path = self._policy.resolve_entry(source)
                if source_path.is_symlink() or not source_path.is_file():
                    raise ToolError(f"There is no ordinary file {source_path}.")
                if self._is_directory(destination):
                    directory = self._policy.resolve_path(destination)
                    path = self._policy.resolve_destination(
                        str(directory / sanitize_file_name(source_path.name))
                    )
                else:
                    path = self._policy.resolve_destination(destination)
                # Two names from a page can be equal, and the second file must not replace the first.
                is_own = str(path) in self._context.task.files or path == source_path
                is_overwrite = path.exists() and not (keep_both or is_own or path.is_symlink())
                return (
                    source_path,
                    path,
                    is_overwrite,
                    self._service.classify_risk(path, can_overwrite=is_overwrite),
                )

        source_path, path, is_overwrite, risk = await asyncio.to_thread(resolve_paths)

        async def move_file() -> ToolResult:
            new_path, approval_key = path, build_approval_key(path, risk)
            with _translate_errors(path):
                if is_overwrite:
                    await self._service.move_file(
                        str(source_path), str(path), self._context.task.id, approval_key
                    )
                else:
                    new_path = await self._service.add_file(path, source_path, approval_key)
            for old_path in {source, str(source_path)}:
                self._context.remove_file(old_path)
            self._record_file(new_path)
            remark = "" if new_path == path else f"That name was taken, so it is {new_path.name}."
            return ToolResult(f"Saved as {new_path}. {remark}".strip(), changed=True, remark=remark)

        return Action(f"Move {source_path.name} to {path}", move_file, risk)

    async def _plan_append(self, path: str, cells: dict[str, str | float], sheet: str = "") -> Action:
        texts = {name: self._context.redact_secrets(str(value)) for name, value in cells.items()}
        if not any(texts.values()):
            raise ToolError("`cells` has no value. Give the row's values by heading.")
        row_text = truncate_text(", ".join(f"{name}: {text}" for name, text in texts.items()), 200)
        file, risk = await asyncio.to_thread(self._resolve_table_file, path, f"Add a row ({row_text}) to ")
        is_own = str(file) in self._context.task.files  # one answer covers all the task's rows

        def build_content(content: bytes | None) -> bytes:
            try:
                return append_row(file, content, texts, sheet)
            except DeskhandError:
                self._context.task_input.read_local_data = True  # the message lists the file's headings
                raise

        async def add_row() -> ToolResult:
            with _translate_errors(file):
                await self._service.update_file(
                    file,
                    build_content,
                    self._context.task.id,
                    build_approval_key(file, risk),
                )
            return ToolResult(f"Added a row to {self._record_file(file)}.", changed=True)

        return Action(f"Add a row to {file}", add_row, None if is_own else risk)

    def _resolve_table_file(self, raw_path: str, question_prefix: str = "") -> tuple[Path, Risk | None]:
        with _translate_errors(raw_path):
            path = self._policy.resolve_destination(raw_path)
            validate_table_path(path, is_append=bool(question_prefix))
            return path, self._service.classify_risk(
                path, question=question_prefix and f"{question_prefix}{path}?"
            )

    def _is_directory(self, raw_path: str) -> bool:
        with contextlib.suppress(DeskhandError, OSError):
            return raw_path.endswith(("/", os.sep)) or self._policy.resolve_path(raw_path).is_dir()
        return False

    def _record_file(self, path: Path) -> Path:
        self._knowledge.is_stale = True
        if str(path) not in self._context.task.files:
            self._context.add_file(str(path))
        return path
