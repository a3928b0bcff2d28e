"""Writes, moves and restores files. Changes are serialized on the backup database's thread."""

import asyncio
import codecs
import copy
import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Self

from app.config.sections.files import FilesSettings
from app.loop.tool import Risk
from app.mcp.files.access_policy import PathAccessPolicy
from app.mcp.files.backups import Backup, BackupRepository
from app.mcp.files.executable_paths import may_be_executed
from app.mcp.knowledge.file_types import get_file_type
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.system.file_names import reserve_path
from app.system.file_reading import is_inside, read_bytes, translate_os_errors
from app.system.filesystem import write_atomically
from app.system.paths import AppPaths
from app.system.service import Service


class FileService(Service):
    def __init__(self, settings: FilesSettings, paths: AppPaths) -> None:
        self.access_policy = PathAccessPolicy(settings.folders, paths.data_directory)
        self.backups = BackupRepository(paths.data_directory / "backups.db", settings.backup_days)

    def apply_settings(self, settings: FilesSettings) -> None:
        """Apply `settings` immediately: running tasks also lose access to a removed directory."""
        self.access_policy.configured_directories, self.backups.retention_days = (
            settings.folders,
            settings.backup_days,
        )

    def with_policy(self, access_policy: PathAccessPolicy) -> Self:
        """Return a service with the same backups, whose changes `access_policy` restricts."""
        service = copy.copy(self)
        service.access_policy = access_policy
        return service

    async def preview_change(self, raw_path: str, source: str | None = None) -> tuple[Path, Risk | None]:
        """Return the destination of a write, or of a move from `source`, and the risk to approve, if any."""

        def resolve_change() -> tuple[Path, Risk | None]:
            with translate_os_errors(f"use {raw_path}"):
                path = (
                    self._resolve_write_path(raw_path)
                    if source is None
                    else self._resolve_move_paths(source, raw_path)[1]
                )
                return path, self.classify_risk(path)

        return await asyncio.to_thread(resolve_change)

    async def write_file(self, raw_path: str, content: str, task_id: str, approval_key: str) -> str:
        def perform_write(connection: sqlite3.Connection) -> str:
            with translate_os_errors(f"write {raw_path}"):
                path = self._resolve_write_path(raw_path)
                old_content = self._prepare_destination(connection, path, task_id, approval_key)
                write_atomically(path, _encode_like_original(old_content or b"", content), mode=0o666)
            return f"{'Wrote' if old_content is None else 'Overwrote'} {path}."

        return await self.backups.database.run_transaction(perform_write)

    async def move_file(self, source: str, destination: str, task_id: str, approval_key: str) -> str:
        def perform_move(connection: sqlite3.Connection) -> str:
            with translate_os_errors(f"move {source}"):
                source_path, path = self._resolve_move_paths(source, destination)
                self._prepare_destination(connection, path, task_id, approval_key)
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source_path, path)
            return f"Moved {source_path} to {path}."

        return await self.backups.database.run_transaction(perform_move)

    async def update_file(
        self, path: Path, update: Callable[[bytes | None], bytes], task_id: str, approval_key: str
    ) -> None:
        """Replace the content of `path` with the result of `update`, which gets None for a new file.

        Only the content before the task's first change is backed up, because a loop can make thousands.
        """

        def perform_update(connection: sqlite3.Connection) -> None:
            with translate_os_errors(f"write {path}"):
                self._require_unchanged_path(path)
                old_content = self._read_destination(path, approval_key)
                content = update(old_content)
                if old_content is not None and not self.backups.has_backup(connection, task_id, path):
                    self.backups.save_backup(connection, task_id, path, old_content, by_restore=False)
                write_atomically(path, content, mode=0o666)

        await self.backups.database.run_transaction(perform_update)

    async def add_file(self, path: Path, source: Path | bytes, approval_key: str) -> Path:
        """Move or write `source` to `path` or, if that exists, to "name (1).ext". Return where it is."""

        def perform_add(_: sqlite3.Connection) -> Path:
            with translate_os_errors(f"write {path}"):
                self._require_unchanged_path(path.parent)
                _require_approval(path, self.classify_risk(path, can_overwrite=False), approval_key)
                new_path = reserve_path(path, source if isinstance(source, Path) else None)
                try:
                    if isinstance(source, bytes):
                        write_atomically(new_path, source, mode=0o666)
                    elif new_path != source:
                        shutil.move(source, new_path)
                except OSError:
                    new_path.unlink()
                    raise
            return new_path

        return await self.backups.database.run_transaction(perform_add)

    async def list_backups(self, task_id: str | None) -> list[Backup]:
        return await self.backups.list_backups(task_id)

    async def restore_backup(self, backup_id: int) -> Backup:
        """Restore `backup_id`. The file's current content is backed up first."""

        def perform_restore(connection: sqlite3.Connection) -> Backup:
            backup, content = self.backups.load_backup(connection, backup_id)
            path = Path(backup.path)
            with translate_os_errors(f"restore {path}"):
                if Path(os.path.realpath(path)) != path:
                    raise ConflictError(f"{path} now leads somewhere else, so it was not restored.")
                if path.exists() and (current_content := read_bytes(path)) != content:
                    self.backups.save_backup(connection, backup.task, path, current_content, by_restore=True)
                write_atomically(path, content, mode=0o666)
            return backup

        return await self.backups.database.run_transaction(perform_restore)

    def _resolve_write_path(self, raw_path: str) -> Path:
        if (path := self.access_policy.resolve_path(raw_path)).is_dir():
            raise InvalidInputError(f"{path} is a folder. Give the path of a file.")
        if get_file_type(path.name) in ("pdf", "docx"):
            raise InvalidInputError(
                f"Only text can be written, and {path.name} would not open. Use .md or .txt."
            )
        return path

    def _resolve_move_paths(self, source: str, destination: str) -> tuple[Path, Path]:
        source_path, path = (
            self.access_policy.resolve_entry(source),
            self.access_policy.resolve_path(destination),
        )
        if not os.path.lexists(source_path):
            raise NotFoundError(f"There is no {source_path}.")
        if not source_path.is_symlink() and any(
            is_inside(protected_directory, source_path)
            for protected_directory in (
                self.access_policy.data_directory,
                *self.access_policy.list_directories(),
            )
        ):
            raise ConflictError(
                f"{source_path} cannot be moved: it is, or holds, a granted folder or Deskhand's own."
            )
        if path.is_dir() and not path.samefile(source_path):
            path = self.access_policy.resolve_path(str(path / source_path.name))
        if path.exists() and path.samefile(source_path):
            raise InvalidInputError(
                f"{source} and {destination} are the same. To change case, move it twice."
            )
        if path.is_dir() or (path.exists() and source_path.is_dir()):
            raise InvalidInputError(f"{path} already exists, and a folder neither replaces nor is replaced.")
        if path.is_relative_to(source_path):
            raise InvalidInputError(f"{source_path} cannot be moved into itself.")
        return source_path, path

    def classify_risk(self, path: Path, *, can_overwrite: bool = True, question: str = "") -> Risk | None:
        """Blocking. `question` replaces the question about overwriting."""
        directory = self.access_policy.find_granted_directory(path)
        is_overwrite = can_overwrite and path.exists()
        if is_overwrite:
            question = f"{question or f'Overwrite {path}?'} You can restore it from the task's view."
        else:
            question = f"Create {path}?"
        if may_be_executed(path, directory):
            return Risk("script", str(path), f"{question} Programs may run what they find there.")
        return Risk("overwrite", str(directory), question) if is_overwrite else None

    def _require_unchanged_path(self, path: Path) -> None:
        if self.access_policy.resolve_path(str(path)) != path:
            raise ConflictError(f"{path} is a link to another place, so nothing was written.")

    def _read_destination(self, path: Path, approval_key: str) -> bytes | None:
        """Verify the approval, and return the content of `path`, or None if it is new."""
        _require_approval(path, self.classify_risk(path), approval_key)
        if not path.exists():
            return None
        if not os.access(path, os.W_OK):
            raise ConflictError(f"{path} is read-only.")
        return read_bytes(path)

    def _prepare_destination(
        self, connection: sqlite3.Connection, path: Path, task_id: str, approval_key: str
    ) -> bytes | None:
        """Like `_read_destination`, but also back up the content."""
        if (old_content := self._read_destination(path, approval_key)) is not None:
            self.backups.save_backup(connection, task_id, path, old_content, by_restore=False)
        return old_content


def _require_approval(path: Path, risk: Risk | None, approval_key: str) -> None:
    if risk and approval_key != build_approval_key(path, risk):
        raise ConflictError(f"Changing {path} needs the user's approval now. Make the call again to ask.")


def build_approval_key(path: Path, risk: Risk | None) -> str:
    """Identify the approved change, because the file system can change between approval and call."""
    return f"{risk.kind} {path}" if risk else ""


def _encode_like_original(old_content: bytes, content: str) -> bytes:
    """Preserve the byte order mark and line endings of `old_content`, which a model never sees."""
    if b"\r\n" in old_content and old_content.count(b"\r\n") == old_content.count(b"\n"):
        content = content.replace("\r\n", "\n").replace("\n", "\r\n")
    return content.encode("utf-8-sig" if old_content.startswith(codecs.BOM_UTF8) else "utf-8")
