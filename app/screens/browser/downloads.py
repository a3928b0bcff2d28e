"""Saves downloads without overwriting existing files."""

import asyncio
from pathlib import Path

from playwright.async_api import Download

from app.system.file_names import reserve_path, sanitize_file_name


async def save_download(download: Download, directory: Path) -> Path:
    await download.path()  # waits for completion, so that no partial file appears
    path = await asyncio.to_thread(
        reserve_path, directory / sanitize_file_name(download.suggested_filename, "download")
    )
    try:
        await download.save_as(path)
    except BaseException:
        path.unlink()
        raise
    await download.delete()
    return path
