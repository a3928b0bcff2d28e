"""The browser process: launched on first use, reused between tasks, and relaunched after it exits."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
from collections import deque
from pathlib import Path
from typing import Any

import platformdirs
from playwright.async_api import (
    BrowserContext,
    CDPSession,
    Dialog,
    Download,
    Page,
    Playwright,
    async_playwright,
)
from playwright.async_api import Error as PlaywrightError

from app.config.settings import BrowserSettings
from app.protocol.errors import DeskhandError
from app.screens.browser import downloads, key_store, script
from app.screens.browser.evaluation import register_selector_engine
from app.screens.browser.printing import PRINT_REQUEST, answer_print_request
from app.screens.browser.request_interceptor import SOCKET_MESSAGE_PREFIX, RequestInterceptor, TabOwner
from app.screens.browser.tab_reset import reset_tab
from app.screens.browser.watchdog import stop_runaway_scripts
from app.screens.browser.write_guard import WriteGuard
from app.store.secrets import get_url_origin
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
MAX_RETAINED_TABS = 5  # of ended tasks, left open for the user
RESPONSE_TIMEOUT_SECONDS = 10
HEADLESS_WINDOW_ARGUMENT = "--window-size=1280,940"
# A disk cache stores pages, including secrets. A file as the cache directory disables it.
NO_CACHE_FILE = "no-cache"
KEY_STORE_MARKER = "uses-key-store"  # a file in a profile whose cookies need the key store's key
TEMPORARY_PROFILE = "temporary-profile"
PREFERENCES = {
    "plugins": {"always_open_pdf_externally": True},  # the agent cannot read the built-in PDF viewer
    # Each of these would write a typed secret into the profile.
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "credentials_enable_service": False,
    "history": {"saving_disabled": True},
    "net": {"network_prediction_options": 2},  # no DNS prefetch or preconnect before approval
}
# These chrome://flags entries turn off the address bar's web pop-ups, whose renderer doubles the
# processor time of a launch. A --disable-features argument would replace Playwright's own.
LOCAL_STATE = {
    "browser": {"enabled_labs_experiments": ["webui-omnibox-popup@2", "webui-omnibox-aim-popup@2"]}
}


def summarize_error(error: PlaywrightError) -> str:
    return error.message.split("\n")[0].split(": ", 1)[-1]


def _prepare_profile(profile: Path) -> None:
    if not (preferences := profile / "Default" / "Preferences").exists():
        preferences.parent.mkdir(parents=True, exist_ok=True)
        # No setting disables these stores, so their paths are blocked with entries of the wrong type. Saved
        # sessions contain typed and posted data, and the favicon database contains each page's URL.
        for name in ("Sessions", "Sessions_Encrypted"):
            preferences.with_name(name).touch()
        preferences.with_name("Favicons").mkdir(exist_ok=True)
        preferences.write_text(json.dumps(PREFERENCES), encoding="utf-8")
    if not (local_state := profile / "Local State").exists():
        local_state.write_text(json.dumps(LOCAL_STATE), encoding="utf-8")
    (profile / NO_CACHE_FILE).touch()


async def _reencrypt_cookies(context: BrowserContext) -> None:
    """Chromium keeps a cookie under the constant key until the cookie is written again."""
    cookies: list[Any] = await context.cookies()
    for cookie in cookies:
        with contextlib.suppress(PlaywrightError):  # a rejected cookie stays as it is
            await context.add_cookies([cookie])


async def _start_driver() -> Playwright:
    def log_driver_exit(future: asyncio.Future[None]) -> None:
        log.warning("The browser's driver has died: %s", future.exception())

    manager: Any = async_playwright()
    playwright: Playwright = await manager.start()
    # Playwright reports a driver exit in a future that it never reads, which asyncio would log later.
    with contextlib.suppress(AttributeError):
        manager._client._transport.on_error_future.add_done_callback(log_driver_exit)
    return playwright


class BrowserConnection:
    """A connection to a browser that Deskhand launched, or to an external one over CDP."""

    def __init__(self, context: BrowserContext, cdp: CDPSession, settings: BrowserSettings) -> None:
        self.context = context
        self.cdp = cdp
        self.is_attached = settings.cdp_url is not None
        self.is_temporary = False  # runs on an empty profile that is deleted afterwards
        self.tab_owners: list[TabOwner] = []
        self.write_guards: list[WriteGuard] = []  # oldest first; a guard outlives its task
        self._interceptor = RequestInterceptor(cdp, self.tab_owners, self.write_guards)
        self.download_tasks: dict[Download, asyncio.Task[Path]] = {}
        self._download_directory = settings.downloads or platformdirs.user_downloads_path()
        self._destroyed_target_ids: deque[str] = deque(maxlen=100)
        self._retained_tabs: dict[Page, tuple[str | None, str]] = {}  # values are (conversation id, site)
        self._reusable_tabs: dict[Page, str] = {}  # retained tabs, by page, with the run that may reuse each
        self._watchdogs: dict[Page, asyncio.Task[None]] = {}
        self._dialog_pages: set[Page | None] = set()  # blocked by an open dialog, not by a loop
        self._initial_pages = [] if self.is_attached else list(context.pages)
        self.background = BackgroundTasks()

    async def register_handlers(self) -> None:
        # With no listener Playwright would dismiss the dialogs of the user's own tabs.
        self.context.on("dialog", self._handle_dialog)
        self.context.on("dialogclosed", lambda dialog: self._dialog_pages.discard(dialog.page))
        self.context.on("page", self._subscribe_to_downloads)
        for page in self.context.pages:
            self._subscribe_to_downloads(page)
        self.cdp.on(
            "Target.targetDestroyed", lambda event: self._destroyed_target_ids.append(event["targetId"])
        )
        await self.cdp.send("Target.setDiscoverTargets", {"discover": True, "filter": [{"type": "page"}]})
        await self._interceptor.start_intercepting()
        if not self.is_attached:
            await self.context.add_init_script(script.build_source())

    def _handle_dialog(self, dialog: Dialog) -> None:
        self._dialog_pages.add(dialog.page)
        if dialog.message == PRINT_REQUEST:
            self._stop_watchdog(dialog.page)  # the print dialog blocks the page as a loop would
            self.background.start_task(answer_print_request(dialog, self.tab_owners))
        elif dialog.message.startswith(SOCKET_MESSAGE_PREFIX):
            self.background.start_task(self._interceptor.answer_socket_message(dialog))

    def _start_watchdog(self, page: Page) -> None:
        def is_idle_tab() -> bool:
            return page in self._retained_tabs and page not in self._dialog_pages

        self._stop_watchdog(page)
        self._watchdogs = {
            watched_page: task for watched_page, task in self._watchdogs.items() if not task.done()
        }
        self._watchdogs[page] = self.background.start_task(stop_runaway_scripts(page, self.cdp, is_idle_tab))

    def _stop_watchdog(self, page: Page | None) -> None:
        if page and (watchdog := self._watchdogs.pop(page, None)):
            watchdog.cancel()

    async def cancel_watchdogs(self) -> None:
        for watchdog in self._watchdogs.values():
            watchdog.cancel()
        await asyncio.gather(*self._watchdogs.values(), return_exceptions=True)

    async def new_page(self) -> Page:
        while self._initial_pages:  # the tab that the browser starts with
            if (page := self._initial_pages.pop()).url == "about:blank" and not page.is_closed():
                return page
        return await self.context.new_page()

    def mark_reusable(self, page: Page, run_id: str) -> None:
        self._reusable_tabs = {
            other_page: other_run_id
            for other_page, other_run_id in self._reusable_tabs.items()
            if other_page in self._retained_tabs and other_run_id != run_id
        }
        self._reusable_tabs[page] = run_id

    async def acquire_reusable_tab(self, run_id: str | None) -> Page | None:
        """Return the tab of the previous task of `run_id`, reset to a blank page, or None."""
        page = next(
            (page for page, other_run_id in self._reusable_tabs.items() if other_run_id == run_id), None
        )
        if (
            not page
            or not self._reusable_tabs.pop(page)
            or not (retained_entry := self._retained_tabs.pop(page, None))
        ):
            return None
        try:
            if get_url_origin(page.url) == retained_entry[1] and await reset_tab(page):
                retained_entry = None
                return page
            return None
        finally:
            if retained_entry:
                self._retained_tabs[page] = retained_entry
                self._start_watchdog(page)

    async def was_closed(self, target_id: str) -> bool:
        """Return False after a crash: a browser reports each tab that it closes normally, even its last."""
        return await self.is_responsive() or target_id in self._destroyed_target_ids

    async def is_responsive(self) -> bool:
        # Playwright raises a bare Exception when its own driver has died.
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self.cdp.send("Browser.getVersion"), RESPONSE_TIMEOUT_SECONDS)
            return True
        return False

    def retain_tabs(self, pages: list[Page], active_page: Page | None, conversation_id: str | None) -> None:
        """Leave `pages` open for the user, and close the oldest retained tabs above MAX_RETAINED_TABS."""
        for page in pages:
            self._retained_tabs[page] = (
                conversation_id if page is active_page else None,
                get_url_origin(page.url),
            )
            self._start_watchdog(page)
        for page, (_, site) in list(self._retained_tabs.items())[: -max(MAX_RETAINED_TABS, len(pages))]:
            del self._retained_tabs[page]
            if get_url_origin(page.url) == site:  # otherwise the user has navigated it
                self.background.start_task(self._close_page(page))

    def acquire_conversation_tab(self, conversation_id: str | None) -> Page | None:
        """Return the last tab of `conversation_id`, unless it has moved to an unchecked site."""
        for page, (owner, site) in reversed(self._retained_tabs.items()):
            if conversation_id and owner == conversation_id:
                del self._retained_tabs[page]
                return page if site and get_url_origin(page.url) == site and not page.is_closed() else None
        return None

    def release_conversation(self, conversation_id: str) -> None:
        self._retained_tabs = {
            page: (None if owner == conversation_id else owner, site)
            for page, (owner, site) in self._retained_tabs.items()
        }

    async def _close_page(self, page: Page) -> None:
        with contextlib.suppress(PlaywrightError):
            await page.close()

    def _subscribe_to_downloads(self, page: Page) -> None:
        # Playwright deletes its download directory on exit, so the user's own downloads are saved too.
        def start_saving(download: Download) -> None:
            self.download_tasks[download] = download_task = self.background.start_task(
                downloads.save_download(download, self._download_directory)
            )
            download_task.add_done_callback(lambda _: self.download_tasks.pop(download))

        page.on("download", start_saving)


class BrowserLauncher:
    def __init__(self, settings: BrowserSettings, profile: Path) -> None:
        self._settings = settings
        self._profile = profile
        self._driver_task: asyncio.Task[Playwright] | None = None
        self._connection: BrowserConnection | None = None
        self._connect_task: asyncio.Task[BrowserConnection] | None = None

    async def get_connection(self, executable: str) -> BrowserConnection:
        previous_task = self._connect_task
        is_disconnected = previous_task is None or (
            previous_task.done()
            and (previous_task.exception() or not await previous_task.result().is_responsive())
        )
        if self._connect_task is None or (is_disconnected and self._connect_task is previous_task):
            self._connect_task = asyncio.create_task(self._connect_browser(executable))
        # Cancelling the caller must not leave a partly started browser.
        return await asyncio.shield(self._connect_task)

    def release_conversation(self, conversation_id: str) -> None:
        if self._connection:
            self._connection.release_conversation(conversation_id)

    async def close_browser(self) -> None:
        connect_task, self._connect_task = self._connect_task, None
        if connect_task:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                    await (connection := await connect_task).cancel_watchdogs()
                    if not connection.is_attached:
                        await connection.context.close()  # a clean shutdown flushes cookies to disk
        await self._stop_driver()
        await self._delete_temporary_profile()

    async def _delete_temporary_profile(self) -> None:
        await asyncio.to_thread(shutil.rmtree, self._profile / TEMPORARY_PROFILE, ignore_errors=True)

    async def _stop_driver(self) -> None:
        driver, self._driver_task = self._driver_task, None
        if driver:
            with contextlib.suppress(Exception):  # it failed to start, and that error was already raised
                await (await driver).stop()

    async def _connect_browser(self, executable: str) -> BrowserConnection:
        await self._stop_driver()  # it may have crashed; this also ends the old browser's processes
        # Cancelling the driver's startup would leave an orphaned process.
        self._driver_task = asyncio.create_task(_start_driver())
        playwright = await asyncio.shield(self._driver_task)
        try:
            context, is_temporary = await self._open_context(playwright, executable)
            await register_selector_engine(playwright)
            assert context.browser
            connection = BrowserConnection(
                context, await context.browser.new_browser_cdp_session(), self._settings
            )
            connection.is_temporary = is_temporary
            await connection.register_handlers()
        except PlaywrightError as error:
            log.warning("The browser did not start: %s", error.message)
            raise DeskhandError(self._format_launch_error(error)) from error
        self._connection = connection
        return connection

    async def _open_context(self, playwright: Playwright, executable: str) -> tuple[BrowserContext, bool]:
        """Returns the context, and whether its profile is temporary."""
        if cdp_url := self._settings.cdp_url:
            return (await playwright.chromium.connect_over_cdp(cdp_url)).contexts[0], False
        await self._delete_temporary_profile()
        use_key_store = await key_store.is_key_store_unlocked()
        marker = self._profile / KEY_STORE_MARKER
        needs_key_store = await asyncio.to_thread(marker.exists)
        # Chromium deletes the cookies that it cannot decrypt.
        if is_temporary := needs_key_store and not use_key_store:
            log.warning("The system keyring is locked or unavailable: the browser uses a temporary profile")
        profile = self._profile / TEMPORARY_PROFILE if is_temporary else self._profile
        await asyncio.to_thread(_prepare_profile, profile)
        if use_key_store:
            await asyncio.to_thread(marker.touch)
        context = await self._launch_context(playwright, executable, profile, use_key_store)
        if use_key_store and not needs_key_store:
            await _reencrypt_cookies(context)
        return context, is_temporary

    async def _launch_context(
        self, playwright: Playwright, executable: str, profile: Path, use_key_store: bool
    ) -> BrowserContext:
        settings = self._settings
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium has no sandbox for root
        return await playwright.chromium.launch_persistent_context(
            profile,
            executable_path=executable,
            headless=settings.headless,
            no_viewport=True,
            chromium_sandbox=settings.sandbox and not is_root,
            handle_sigint=False,
            ignore_default_args=key_store.CONSTANT_KEY_ARGUMENTS * use_key_store,
            args=[
                *key_store.KEY_STORE_ARGUMENTS * use_key_store,
                "--disable-background-networking",
                "--hide-crash-restore-bubble",
                f"--disk-cache-dir={profile / NO_CACHE_FILE}",
                *[HEADLESS_WINDOW_ARGUMENT] * settings.headless,
            ],
        )

    def _format_launch_error(self, error: PlaywrightError) -> str:
        if self._settings.cdp_url:
            return f"Cannot attach to the browser at {self._settings.cdp_url}: {summarize_error(error)}"
        if "sandbox" in error.message.lower() and "--no-sandbox" not in error.message.split("<launched>")[0]:
            hint = (
                "If this system forbids its sandbox, install Google Chrome, or set browser.sandbox = false."
            )
        else:
            hint = "The log has the details."
        return f"The browser did not start: {summarize_error(error)}. {hint}"
