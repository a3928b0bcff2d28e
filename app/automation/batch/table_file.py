"""Loads the sheets of a CSV or XLSX file without letting the file exhaust the app's memory."""

import asyncio
import hashlib
import sys
from functools import lru_cache
from pathlib import Path

from app.automation.batch import csv_reader
from app.automation.batch.sheet import WORKBOOK_SUFFIXES, Sheet, decode_record
from app.protocol.errors import InvalidInputError
from app.system.file_reading import read_bytes, translate_os_errors
from app.system.parser_process import ParserLimits, ParserWorker

LIMITS = ParserLimits(timeout_seconds=60, memory_bytes=512 << 20, output_bytes=128 << 20)
SMALL_FILE_BYTES = 256 * 1024
COMMAND = [sys.executable, "-m", "app.automation.batch.table_worker"]
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


def load_sheets(path: Path) -> list[Sheet]:
    """Blocking; call from a worker thread. The result may be cached, so the caller must not modify it."""
    path, suffix = path.absolute(), path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InvalidInputError(f"Deskhand does not read {suffix} files. Save {path.name} as XLSX or CSV.")
    with translate_os_errors(f"read {path}"):
        if path.stat().st_size > SMALL_FILE_BYTES:
            return asyncio.run(_parse_in_worker(path))
        if suffix in WORKBOOK_SUFFIXES:  # a workbook of any size can expand without bound
            return _load_small_workbook(path, hashlib.sha256(read_bytes(path)).digest())
        return csv_reader.read_sheets(path)  # its cost is proportional to the file size


@lru_cache(maxsize=1)
def _load_small_workbook(path: Path, _content_digest: bytes) -> list[Sheet]:
    """Cached, because each preview reads the file again and the worker's startup would dominate."""
    return asyncio.run(_parse_in_worker(path))


async def _parse_in_worker(path: Path) -> list[Sheet]:
    sheets: list[Sheet] = []
    async with ParserWorker(COMMAND) as worker:
        await worker.stream_records(path, LIMITS, lambda record: decode_record(record, sheets))
    return sheets
