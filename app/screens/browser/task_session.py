"""One task's browser session: its tabs, and their dialogs, pop-ups and downloads."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Collection, Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from playwright.async_api import Dialog, Download, FileChooser, Frame, Page
from playwright.async_api import Error as PlaywrightError

from app.loop.context import TaskContext, TaskFailed
from app.loop.tool import Risk, ToolError
from app.protocol.limits import truncate_text
from app.screens.browser import request_interceptor, script
from app.screens.browser.connection import BrowserConnection, summarize_error
from app.screens.browser.logins import LoginGuard
from app.screens.browser.pending_requests import PendingRequests
from app.screens.browser.printing import PRINT_REQUEST
from app.screens.browser.request_interceptor import SOCKET_MESSAGE_PREFIX
from app.screens.browser.site_access import SiteAccess
from app.screens.browser.tab import Tab
from app.screens.browser.write_guard import WriteGuard
from app.screens.browser.write_policy import select_most_severe
from app.screens.risk import classify_label
from app.screens.snapshot import PageEvent, PageEventKind, quote_text
from app.store.secrets import SecretStore, get_url_origin
from app.system.background_tasks import BackgroundTasks

PAGE_TIMEOUT_SECONDS = 30
DOWNLOAD_WAIT_SECONDS = 10  # then the task continues, and the file is reported later
CHOOSER_TIMEOUT_SECONDS = 2
CLOSED_MESSAGE = "The browser window was closed."
CRASHED_MESSAGE = "The browser crashed. The next task gets a new one."
PRINT_BLOCKED = PageEvent(
    "The page asked to print. No print dialog was opened, and nothing was printed. "
    "If the task needs a printout, use hand_over so that the user can print."
)
LOGINS_UNAVAILABLE = PageEvent(
    "The system keyring was locked or unavailable when the browser started, so saved logins are not loaded. "
    "To use them, the user must unlock the keyring and restart Deskhand."
)


class PromptOpenError(Exception):
    """The page is blocked until its `prompt()` dialog is answered."""


class TaskBrowserSession:
    def __init__(
        self,
        connection: BrowserConnection,
        context: TaskContext,
        own_ports: Collection[int],
        secrets: SecretStore,
    ) -> None:
        self.tabs: list[Tab] = []
        self.pending_requests = PendingRequests(self._get_active_time)
        self.events: list[PageEvent] = []
        self.failure: PageEvent | None = None
        self.prompt: Dialog | None = None
        self.last_download: Path | None = None  # until save_download renames it
        self.context = context
        self.login_guard = LoginGuard(context)
        self._connection = connection
        self._own_ports = own_ports
        self._current_tab: Tab | None = None
        self._first_tab: Tab | None = None
        self._prompt_opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._is_handed_over = False
        self._chooser: asyncio.Future[FileChooser] | None = None
        self._close_task: asyncio.Task[None] | None = None
        self._authorized_sites: set[tuple[str, bool]] = set()  # (site, read_local_data)
        self._download_tasks: set[asyncio.Task[None]] = set()
        self._background = BackgroundTasks()
        self._site_access = SiteAccess(
            context, secrets, self.pending_requests, self._background, self._report_event
        )
        self.write_guard = WriteGuard(context, self.tabs, self.pending_requests, connection.background)

    @property
    def tab(self) -> Tab:
        if self._current_tab is None:
            raise TaskFailed(CLOSED_MESSAGE)
        return self._current_tab

    async def start_session(self) -> None:
        """Open the first tab. A follow-up task continues in the last tab of its conversation."""
        self._connection.tab_owners.append(self)
        self._connection.write_guards.append(self.write_guard)
        if self._connection.is_temporary:
            self.events.append(LOGINS_UNAVAILABLE)
        page = self._connection.acquire_conversation_tab(self.context.task.conversation)
        if page and self.context.task_input.read_local_data and not self._is_named_by_user(page):
            page = None  # the site may be unrelated to the task, so do not request approval for it
        try:
            reused_page = None if page else await self._connection.acquire_reusable_tab(self.context.task.run)
            first_page = page or reused_page or await self._connection.new_page()
            await self._adopt_page(first_page, has_input=page is not None)
            self._first_tab = self.tab
            if reused_page:
                await self.tab.cdp.send("Page.resetNavigationHistory")
        except PlaywrightError as error:
            raise TaskFailed(CLOSED_MESSAGE) from error
        if page:
            self._authorized_sites.add((get_url_origin(page.url), False))
            if self.context.task_input.read_local_data:
                await self.authorize_open_tabs()

    def _is_named_by_user(self, page: Page) -> bool:
        sites = {get_url_origin(frame.url) for frame in page.frames} - {""}
        return all(
            request_interceptor.is_named_by_user(site, self.context, self._own_ports) for site in sites
        )

    def mark_tab_reusable(self) -> None:
        """After a successful task, let the next task of the same run reuse its tab."""
        run_id, connection = self.context.task.run, self._connection
        if (
            run_id
            and not connection.is_attached
            and self.tabs == [self._first_tab]
            and len(self.tab.sites) == 1
        ):
            connection.mark_reusable(self.tab.page, run_id)

    def end_session(self) -> None:
        """Release the tabs to the user, in the background."""

        async def release_tabs() -> None:
            await self._background.cancel_all()
            if self.prompt:
                await self.answer_prompt(None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await asyncio.gather(*(tab.release_to_user() for tab in self.tabs))
            self._connection.tab_owners.remove(self)
            try:
                await self.write_guard.wait_for_takeover()
            finally:
                self._connection.write_guards.remove(self.write_guard)

        active_page = self._current_tab.page if self._current_tab else None
        self._connection.retain_tabs(
            [tab.page for tab in self.tabs], active_page, self.context.task.conversation
        )
        self._connection.background.start_task(release_tabs())

    def report_error(self, text: str) -> None:
        """Fail the current action with `text`, at the next snapshot."""
        self.failure = PageEvent(text, PageEventKind.ERROR)

    def release_highlights(self, frames: Collection[Frame]) -> None:
        """Let the outline of the last action's element expire. Call it once no request awaits approval."""

        async def release_highlight(frame: Frame) -> None:
            with contextlib.suppress(Exception):  # the frame or the browser is gone
                await script.run_command(frame, "releaseHighlight")

        for frame in frames:
            self._background.start_task(release_highlight(frame))

    def _report_event(self, event: PageEvent) -> None:
        if event.kind is PageEventKind.ERROR:
            self.failure = event
        else:
            self.events.append(event)

    async def open_tab(self) -> None:
        await self._adopt_page(await self._connection.new_page())

    async def switch_to_tab(self, tab: Tab) -> None:
        self._current_tab = tab
        await tab.page.bring_to_front()

    @contextlib.contextmanager
    def suspend_interception(self) -> Iterator[None]:
        """Within this context, the user handles dialogs and file pickers, and no URL needs approval."""
        tabs = list(self.tabs)
        self._is_handed_over = self._site_access.is_suspended = True
        for tab in tabs:
            tab.remove_listener("filechooser", self._on_file_chooser)
        try:
            with self.write_guard.suspend_checks():
                yield
        finally:
            self._is_handed_over = self._site_access.is_suspended = False
            for tab in tabs:
                tab.add_listener("filechooser", self._on_file_chooser)

    async def authorize_open_tabs(self) -> None:
        """Apply the URL policy to the sites that are already open, and unload each tab that is denied."""
        for tab in list(self.tabs):
            sites = {get_url_origin(frame.url) for frame in tab.page.frames} - {""}
            if not all([await self.can_open_url(site) for site in sites]):
                await self.run_with_timeout(tab.page.goto("about:blank"))

    async def open_file_chooser(self, click: Awaitable[None]) -> FileChooser:
        """Await `click`, and return the file picker that it opens."""
        self._chooser = asyncio.get_running_loop().create_future()
        try:
            await click
            return await asyncio.wait_for(self._chooser, CHOOSER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise ToolError("Clicking that element opened no file picker.") from error
        finally:
            self._chooser = None

    async def finish_downloads(self) -> None:
        if self._download_tasks:
            self.context.set_activity("Finishing the download")
            await asyncio.wait(self._download_tasks)

    async def run_with_timeout[T](self, operation: Coroutine[Any, Any, T]) -> T:
        """Await `operation`. Raise PromptOpenError if a prompt blocks it, and ToolError on a timeout."""
        operation_task = asyncio.ensure_future(operation)
        deadline = self._get_active_time() + PAGE_TIMEOUT_SECONDS
        try:
            while not operation_task.done():
                if self._prompt_opened.done():
                    raise PromptOpenError
                if (remaining_seconds := deadline - self._get_active_time()) <= 0:
                    await self._stop_page()
                    raise ToolError(
                        f"The page did not answer within {PAGE_TIMEOUT_SECONDS} seconds, and was stopped."
                    )
                awaitables: list[Awaitable[Any]] = [operation_task, self._prompt_opened]
                await asyncio.wait(awaitables, timeout=remaining_seconds, return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            return operation_task.result()
        except ToolError, PromptOpenError:
            raise
        except Exception as error:
            is_responsive = await self._connection.is_responsive()
            if self._close_task:  # it distinguishes a closed window from a crash
                await self._close_task
            if not is_responsive:
                raise TaskFailed(CRASHED_MESSAGE) from error
            if not isinstance(error, PlaywrightError):
                raise
            raise ToolError(f"The browser said: {summarize_error(error)}") from error
        finally:
            operation_task.cancel()

    async def answer_prompt(self, text: str | None) -> None:
        prompt, self.prompt = self.prompt, None
        self._prompt_opened = asyncio.get_running_loop().create_future()
        if prompt:
            with contextlib.suppress(PlaywrightError):  # the user has answered it
                await (prompt.dismiss() if text is None else prompt.accept(text))

    # TabOwner, called by RequestInterceptor.

    async def owns_frame(self, frame_ids: Collection[str], *, include_subframes: bool) -> bool:
        if not include_subframes:
            return any(tab.target_id in frame_ids for tab in self.tabs)
        return any([await tab.has_frame(frame_ids) for tab in self.tabs])

    async def can_open_url(self, url: str) -> bool:
        if self._is_handed_over:  # `authorize_open_tabs` checks the result afterwards
            return True
        try:
            await self.login_guard.authorize_redirect(url)
            await self.authorize_url(url)
        except ToolError as error:
            self.report_error(str(error))
            self.pending_requests.record_arrival("popup")
            return False
        return True

    def block_print(self, pages: Collection[Page | None] | None) -> bool:
        is_own = any(tab.page in pages for tab in self.tabs) if pages else self.pending_requests.is_busy
        if (is_blocked := is_own and not self._is_handed_over) and PRINT_BLOCKED not in self.events:
            self.events.append(PRINT_BLOCKED)
        return is_blocked

    async def authorize_url(self, url: str) -> None:
        """An approval lasts while a tab stays on the site, so that its links need no further approval."""
        site = get_url_origin(url)
        authorization = (site, self.context.task_input.read_local_data)
        if authorization not in self._authorized_sites or site not in [
            get_url_origin(tab.page.url) for tab in self.tabs
        ]:
            await request_interceptor.authorize_url(url, self.context, self._own_ports)
            self._authorized_sites.add(authorization)

    # Page event handlers.

    async def _adopt_page(self, page: Page, *, has_input: bool = False) -> None:
        tab = await Tab.from_page(page, self.pending_requests)
        self.write_guard.watch_tab(tab, has_input=has_input)
        tab.add_listener("request", self.login_guard.record_request)
        tab.add_listener("popup", self._on_popup)
        tab.add_listener("dialog", lambda dialog: self._background.start_task(self._handle_dialog(dialog)))
        tab.add_listener("download", self._on_download)
        tab.add_listener("filechooser", self._on_file_chooser)
        tab.add_listener("close", partial(self._on_tab_closed, tab))
        tab.add_listener("crash", lambda _: self.context.fail_task(CRASHED_MESSAGE))
        self.tabs.append(tab)
        self._current_tab = tab
        if self._connection.is_attached:  # inject per page, not into the user's own tabs
            await page.add_init_script(script.build_source())
        await asyncio.gather(
            tab.cdp.send("Page.enable"), page.bring_to_front(), self._site_access.watch_tab(tab)
        )

    def _on_popup(self, page: Page) -> None:
        async def adopt_popup() -> None:
            try:
                with contextlib.suppress(PlaywrightError):  # it has closed itself
                    await self._adopt_page(page)
                    self.events.append(PageEvent("A new tab opened."))
            finally:
                self.pending_requests.finish_request(page)

        self.pending_requests.add_request(page, 5)
        self.pending_requests.record_arrival("popup")
        self._background.start_task(adopt_popup())

    def _on_file_chooser(self, chooser: FileChooser) -> None:
        self.pending_requests.record_arrival("picker")
        if self._chooser and not self._chooser.done():
            self._chooser.set_result(chooser)
        else:
            self.events.append(PageEvent("That asks for a file: use upload on it."))

    def _on_tab_closed(self, tab: Tab, _: Page) -> None:
        if tab in self.tabs:
            self.tabs.remove(tab)
        if not self.tabs:
            self._close_task = self._background.start_task(self._end_task(tab))
        elif tab is self._current_tab:
            self._current_tab = self.tabs[-1]
            self.events.append(PageEvent("The tab closed."))

    async def _end_task(self, tab: Tab) -> None:
        self.context.fail_task(
            CLOSED_MESSAGE if await self._connection.was_closed(tab.target_id) else CRASHED_MESSAGE
        )

    async def _handle_dialog(self, dialog: Dialog) -> None:
        if self._is_handed_over or dialog.message.startswith((PRINT_REQUEST, SOCKET_MESSAGE_PREFIX)):
            return
        message = quote_text(truncate_text(dialog.message, 500))
        site = get_url_origin(dialog.page.url if dialog.page else "") or "this page"
        if dialog.type == "prompt":
            self.prompt = dialog
            if not self._prompt_opened.done():  # the user may have answered the last one in the browser
                self._prompt_opened.set_result(None)
            return
        if dialog.type == "alert":
            is_accepted, event = True, PageEvent(f"The page said {message}.", PageEventKind.ALERT)
        else:
            message = message if dialog.type == "confirm" else '"Leave this page? Changes may not be saved."'
            is_accepted = await self._confirm_dialog(dialog, site, f"{site} asks {message} Answer OK?")
            text = f"The page asked {message}; the user " + ("accepted." if is_accepted else "declined.")
            event = PageEvent(text, PageEventKind.CONFIRMATION)
        if is_accepted:
            self.events.append(event)
        else:
            self.failure = event
        with contextlib.suppress(PlaywrightError):  # the user has answered it in the browser
            await (dialog.accept() if is_accepted else dialog.dismiss())

    async def _confirm_dialog(self, dialog: Dialog, site: str, question: str) -> bool:
        """One answer covers the dialog and the write request that follows it."""
        if dialog.type != "confirm":
            return await self.context.request_approval(Risk("confirm", site, question))
        interaction = self.write_guard.interaction
        kinds = [classify_label(dialog.message), interaction.command_kind if interaction else None]
        kind = select_most_severe(kinds) or "confirm"
        is_accepted = self.write_guard.has_approval(kind, site) or await self.context.request_approval(
            Risk(kind, site, question)
        )
        if is_accepted:
            self.write_guard.add_approval(kind, site)
        return is_accepted

    def _on_download(self, download: Download) -> None:
        async def monitor_download(save_task: Awaitable[Path]) -> None:
            try:
                path = await asyncio.shield(save_task)
            except (PlaywrightError, OSError) as error:
                reason = summarize_error(error) if isinstance(error, PlaywrightError) else error.strerror
                self.report_error(
                    f"The download of {quote_text(download.suggested_filename)} failed: {reason}"
                )
            except asyncio.CancelledError:
                with contextlib.suppress(PlaywrightError):
                    await download.cancel()
                raise
            else:
                self.events.append(PageEvent(f"Downloaded {path}", PageEventKind.DOWNLOAD))
                self.context.add_file(str(path))
                self.last_download = path
            finally:
                self.pending_requests.finish_request(download)

        self.last_download = None
        self.pending_requests.add_request(download, DOWNLOAD_WAIT_SECONDS)
        self.pending_requests.record_arrival("download")
        self.pending_requests.record_arrival("popup")
        monitor_task = self._background.start_task(
            monitor_download(self._connection.download_tasks[download])
        )
        self._download_tasks.add(monitor_task)
        monitor_task.add_done_callback(self._download_tasks.discard)

    @property
    def is_downloading(self) -> bool:
        return bool(self._download_tasks)

    async def _stop_page(self) -> None:
        self.pending_requests.clear_requests()
        for method in ("Page.stopLoading", "Runtime.terminateExecution"):
            with contextlib.suppress(PlaywrightError, TimeoutError):
                await asyncio.wait_for(self.tab.cdp.send(method), 1)

    def _get_active_time(self) -> float:
        """Return a monotonic time that excludes the time spent paused or waiting for the user."""
        return time.perf_counter() - self.context.user_wait_seconds
