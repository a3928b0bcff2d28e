"""Playwright's real installer, against a mirror on loopback."""

import asyncio
import shlex
import sys
from pathlib import Path

import pytest

from app.channels.browser_download import download_browser, find_downloaded_browser
from app.protocol.errors import DeskhandError
from installer import entry
from tests.support.downloads import BrowserMirror

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mirror has only an archive for Linux")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with BrowserMirror() as server:
        for name, value in server.build_environment(tmp_path / "浏览器 cache").items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["python", "bundle entry point"])
def interpreter(request, tmp_path, monkeypatch):
    """In a bundle, `sys.executable` runs installer/entry.py, which accepts only some of Python's options."""
    if request.param != "python":
        command = shlex.join([sys.executable, entry.__file__])
        (launcher := tmp_path / "deskhand").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        launcher.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(launcher))


async def test_download_can_be_cancelled_and_retried(mirror, interpreter, tmp_path):
    reports = asyncio.Queue()
    download_task = asyncio.create_task(download_browser(lambda *report: reports.put_nowait(report)))
    while (report := await reports.get())[0] < report[1] * 0.3:
        pass
    download_task.cancel()
    await asyncio.wait([download_task])
    assert await asyncio.to_thread(mirror.client_disconnected.wait, 30)
    assert find_downloaded_browser() is None

    mirror.resume_event.set()
    progress_reports = []
    program = await download_browser(lambda *report: progress_reports.append(report))
    assert Path(program).is_relative_to(tmp_path / "浏览器 cache")
    assert progress_reports == sorted(progress_reports) and progress_reports[-1] == (2**20, 2**20)


async def test_failed_download_reports_cause(mirror):
    mirror.status = 503
    with pytest.raises(DeskhandError, match=r"could not be fetched.*503"):
        await download_browser(print)


def test_missing_browser_is_detected_without_subprocess(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    monkeypatch.setattr("subprocess.Popen", lambda *command, **_: pytest.fail(f"it started {command}"))
    assert find_downloaded_browser() is None
