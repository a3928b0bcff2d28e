"""Resets a used tab for reuse, which is much cheaper than opening a new one."""

import asyncio
import contextlib

from playwright.async_api import Dialog, Page
from playwright.async_api import Error as PlaywrightError

from app.screens.browser import script
from app.screens.browser.evaluation import evaluate_expression

MIN_IDLE_SECONDS = 60  # a timer or request due sooner may still save data
RESET_TIMEOUT_SECONDS = 3
BLANK_URL = "about:blank"


async def reset_tab(page: Page) -> bool:
    """Return True if `page` was reset. It must have loaded one site only: no other's storage is cleared."""
    navigation_result: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def set_result_once(result: bool) -> None:
        if not navigation_result.done():
            navigation_result.set_result(result)

    def on_frame_navigated(_: object) -> None:
        set_result_once(page.url == BLANK_URL)

    async def dismiss_dialog(dialog: Dialog) -> None:
        set_result_once(False)
        with contextlib.suppress(PlaywrightError):
            await dialog.dismiss()

    page.on("framenavigated", on_frame_navigated)
    page.on("dialog", dismiss_dialog)
    try:
        async with asyncio.timeout(RESET_TIMEOUT_SECONDS):
            activity = await script.run_command(page.main_frame, "takeSnapshot", waitOnly=True)
            if activity["due"] < MIN_IDLE_SECONDS:
                return False
            # A blank page that the site navigates to has its origin, and loads after its unload handlers.
            await evaluate_expression(
                page.main_frame, f"void setTimeout(() => location.replace('{BLANK_URL}'))"
            )
            if not await navigation_result:
                return False
            await evaluate_expression(page.main_frame, "sessionStorage.clear(); window.name = ''")
            return True
    except PlaywrightError, TimeoutError:
        return False
    finally:
        page.remove_listener("framenavigated", on_frame_navigated)
        page.remove_listener("dialog", dismiss_dialog)
