"""Checks that a browser is installed, and that Deskhand has access to the desktop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from app.channels.browser import BrowserNotFoundError, find_browser
from app.channels.browser_download import download_browser
from app.preferences.service import PreferencesService
from app.protocol.errors import DeskhandError
from app.screens.desktop import readiness
from app.screens.desktop.permissions import Permission, list_missing_permissions
from app.system.service import service_command


@dataclass(frozen=True)
class SystemCheckResult:
    missing_permissions: list[Permission]
    error_message: str


@service_command
async def get_browser_path(preferences: PreferencesService) -> str | None:
    """Return None if no browser is installed, in which case `install_browser` can download one."""
    try:
        return await asyncio.to_thread(find_browser, preferences.dependencies.settings.browser)
    except BrowserNotFoundError:
        return None


@service_command
async def install_browser(preferences: PreferencesService, on_progress: Callable[[int, int], object]) -> None:
    await download_browser(on_progress)
    preferences.reconfigure_channels()


async def check_desktop_readiness() -> SystemCheckResult:
    try:
        error_message = await asyncio.to_thread(readiness.check_desktop, vision=True)
    except DeskhandError as error:
        error_message = str(error)
    return SystemCheckResult(await asyncio.to_thread(list_missing_permissions), error_message)
