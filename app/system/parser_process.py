"""Runs a file parser in a child process, with limits on its time, memory and output."""

import asyncio
import contextlib
import json
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

lazy import psutil

import app
from app.protocol.errors import DeskhandError, InvalidInputError, SizeLimitError

MEMORY_POLL_SECONDS = 0.02

type RecordHandler = Callable[[Any], None]


@dataclass(frozen=True)
class ParserLimits:
    timeout_seconds: float
    memory_bytes: int
    output_bytes: int


class ParserWorker:
    """`command` must call `parser_worker.serve_requests`. It is started on demand, also after a failure."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: asyncio.subprocess.Process | None = None
        self._worker_pid = 0  # not `_process.pid` on Windows, where a venv's python.exe is a launcher

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop_process()

    async def stream_records(self, path: Path, limits: ParserLimits, on_record: RecordHandler) -> None:
        """Parse the absolute `path`. InvalidInputError is caused by the file; any other error is not."""
        process = self._process or await self._start_process(limits.output_bytes)
        request = asyncio.create_task(_request_records(process, path, limits.output_bytes, on_record))
        try:
            async with asyncio.timeout(limits.timeout_seconds):
                # Polled from outside: macOS does not enforce memory rlimits, Windows has none, and a
                # thread in the worker would not run while a C parser holds the GIL.
                while not request.done():
                    if self._get_memory_bytes() > limits.memory_bytes:
                        raise SizeLimitError(
                            f"{path} was refused: parsing it exceeds the memory limit "
                            f"of {limits.memory_bytes >> 20} MB."
                        )
                    await asyncio.wait([request], timeout=MEMORY_POLL_SECONDS)
            parser_error = request.result()
        except BaseException as error:
            request.cancel()
            await asyncio.gather(request, return_exceptions=True)
            await self._stop_process()
            if isinstance(error, TimeoutError):
                raise SizeLimitError(
                    f"{path} was refused: parsing it exceeds the time limit "
                    f"of {limits.timeout_seconds} seconds."
                ) from error
            raise
        if self._get_memory_bytes() > limits.memory_bytes // 4:
            await (
                self._stop_process()
            )  # memory that the allocator retains must not count against the next file
        if parser_error:
            raise parser_error

    def _get_memory_bytes(self) -> int:
        """Return the worker's resident set size, or 0 if it has exited."""
        try:
            return psutil.Process(self._worker_pid).memory_info().rss
        except psutil.NoSuchProcess, psutil.AccessDenied:  # macOS denies access to an exiting process
            return 0

    async def _start_process(self, max_line_bytes: int) -> asyncio.subprocess.Process:
        process = self._process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            limit=max_line_bytes,
            cwd=Path(app.__file__).parents[1],  # `-m` would prefer an `app` in the user's working directory
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert process.stdout
        if not (pid_line := await process.stdout.readline()):
            raise DeskhandError("The document parser did not start. Install Deskhand again.")
        self._worker_pid = int(pid_line)
        return process

    async def _stop_process(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            if process.stdin:
                process.stdin.close()
            await process.communicate()


async def _request_records(
    process: asyncio.subprocess.Process, path: Path, max_output_bytes: int, on_record: RecordHandler
) -> InvalidInputError | None:
    """Return the error that the worker reports for `path`, after which the worker is still usable."""
    assert process.stdin and process.stdout
    parser_error, output_bytes = None, 0
    output_error = SizeLimitError(
        f"{path} was refused: its text exceeds the limit of {max_output_bytes >> 20} MB."
    )
    process.stdin.write(f"{json.dumps(str(path))}\n".encode())
    try:
        while line := (await process.stdout.readuntil()).strip():
            if (output_bytes := output_bytes + len(line)) > max_output_bytes:
                raise output_error
            if isinstance(message := json.loads(line), dict):
                error_type = SizeLimitError if message.get("is_size_limit") else InvalidInputError
                parser_error = error_type(message["message"])
            else:
                for record in message:
                    on_record(record)
    except asyncio.LimitOverrunError as error:
        raise output_error from error
    except asyncio.IncompleteReadError as error:
        raise InvalidInputError(f"{path} crashed its parser.") from error
    return parser_error
