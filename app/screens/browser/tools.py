"""All the tools of a browser task: the shared screen tools, and those that only a browser has."""

import asyncio
import contextlib
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from playwright.async_api import Error as PlaywrightError

from app.loop.tool import (
    BOOLEAN,
    INTEGER,
    STRING,
    STRINGS,
    Action,
    Planner,
    Risk,
    Tool,
    ToolError,
    ToolResult,
    bind_tools,
    build_object_schema,
)
from app.models.model import ToolSpec
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus, WriteRecord
from app.screens import risk
from app.screens.action_tools import ActionTools, build_action_specs
from app.screens.browser import script
from app.screens.browser.connection import summarize_error
from app.screens.browser.frames import DomNode
from app.screens.browser.pager import BrowserPager
from app.screens.browser.screen import BrowserScreen
from app.screens.browser.site_access import is_access_error
from app.screens.browser.table_export import TableExport
from app.screens.browser.task_session import TaskBrowserSession
from app.screens.browser.url_policy import normalize_url
from app.screens.browser.write_policy import KINDS_BY_SEVERITY, Interaction
from app.screens.keys import parse_chord
from app.screens.lists import ListLocator
from app.screens.observation_tools import ObservationTools, build_observation_specs
from app.screens.sensitive_fields import is_card_entry
from app.screens.snapshot import PageEvent
from app.screens.task_files import TaskFiles
from app.store.secrets import SecretStore, get_url_origin
from app.system.filesystem import expand_path
lazy from app.screens import screenshots

THUMBNAIL_TIMEOUT_SECONDS = 2


def build_browser_specs(*, vision: bool) -> list[ToolSpec]:
    return [
        ToolSpec("navigate", "Open an address.", build_object_schema({"url": STRING}, new_tab=BOOLEAN)),
        *build_action_specs(ObservationTools.subject, vision=vision),
        *build_observation_specs(ObservationTools.subject, vision=vision),
        ToolSpec("back", "Go back.", build_object_schema()),
        ToolSpec(
            "tab", "Switch to a tab, or close it.", build_object_schema({"number": INTEGER}, close=BOOLEAN)
        ),
        ToolSpec("upload", "Attach local files.", build_object_schema({"ref": INTEGER, "path": STRINGS})),
        ToolSpec(
            "extract_table",
            "Save all pages of a table or list to .csv or .xlsx.",
            build_object_schema({"path": STRING}, ref=INTEGER, next_ref=INTEGER),
        ),
        ToolSpec("save_download", "Rename the last download.", build_object_schema({"path": STRING})),
        ToolSpec("hand_over", "Let the user do a login or CAPTCHA.", build_object_schema({"reason": STRING})),
    ]


class BrowserTools:
    def __init__(
        self,
        session: TaskBrowserSession,
        secrets: SecretStore,
        data_directory: Path,
        files: TaskFiles,
        *,
        vision: bool,
    ) -> None:
        self.session = session
        self._data_directory = data_directory
        self._screen = BrowserScreen(session)
        self.observation_tools = ObservationTools(self._screen, vision=vision)
        self._action_tools = ActionTools(self.observation_tools, secrets)
        self._files = files

    def list_tools(self) -> list[Tool]:
        planners: dict[str, Planner] = {
            **self.observation_tools.planners,
            "navigate": self._plan_navigate,
            "back": self._plan_back,
            "tab": self._plan_tab,
            "hand_over": self._plan_hand_over,
            "extract_table": self._plan_extract_table,
            "save_download": self._plan_save_download,
        }
        for name, plan in {**self._action_tools.planners, "upload": self._plan_upload}.items():
            planners[name] = plan if name == "scroll" else partial(self._plan_interaction, plan)
        specs, observer = (
            build_browser_specs(vision=self.observation_tools.vision),
            self.observation_tools.trace_recorder,
        )
        return [
            *bind_tools(specs, planners, observer, self.observation_tools.expand_call),
            *self._files.list_tools(observer),
        ]

    def open_pager(
        self,
        anchor: Hashable | None = None,
        next_key: Hashable | None = None,
        locator: ListLocator | None = None,
    ) -> BrowserPager:
        """`anchor` is the key of an element in the list, and `next_key` that of its next control."""
        return BrowserPager(self.session, self._screen, anchor, next_key, locator)

    def mark_results_read(self) -> None:
        self.observation_tools.renderer.mark_results_read()

    async def render_view(self) -> str:
        return await self.observation_tools.render_view()

    async def capture_thumbnail(self) -> bytes | None:
        with contextlib.suppress(PlaywrightError, TimeoutError):
            async with asyncio.timeout(THUMBNAIL_TIMEOUT_SECONDS):
                return await asyncio.to_thread(
                    screenshots.create_thumbnail, await self._screen.capture_viewport()
                )
        return None

    async def list_page_errors(self) -> list[str]:
        frame = self.session.tab.page.main_frame
        return list(await self.session.run_with_timeout(script.run_command(frame, "getValidationMessages")))

    async def finish_writes(self) -> tuple[WriteRecord, ...]:
        return await self._screen.finish_writes()

    async def _plan_interaction(self, plan: Planner, **arguments: Any) -> Action:
        """Plan an input action. If its risk is in what it sends, the write guard asks instead."""
        action = await plan(**arguments)
        if arguments.get("how") == "hover" or not (targets := self.observation_tools.trace_recorder.targets):
            return action
        target, guard, action_risk = targets[-1], self.session.write_guard, action.risk
        chord = parse_chord(arguments["keys"]) if "keys" in arguments else None
        is_paste = chord is not None and chord.key in ("v", "Insert")
        form_kind = action_risk.kind if action_risk and action_risk.kind in KINDS_BY_SEVERITY else None
        if form_kind and not is_paste and not arguments.get("risky"):
            action_risk = None
        interaction = Interaction(
            action.summary if "text" not in arguments else f"Typing into {target.element.label}",
            target,
            option=arguments.get("option", ""),
            text=arguments.get("text", ""),
            presses_enter=bool(arguments.get("enter") or (chord and chord.key == "Enter")),
            form_kind=None if is_paste else form_kind,
        )
        text = arguments.get("text", "")
        typed_text = "" if target.password or is_card_entry(target, text) else text

        async def perform_interaction() -> ToolResult:
            async with guard.track_interaction(interaction, typed_text):
                if action_risk and not is_paste:
                    guard.add_approval(action_risk.kind, target.place)
                return await action.perform()

        return replace(action, perform=perform_interaction, risk=action_risk)

    async def _plan_navigate(self, url: str, new_tab: bool = False) -> Action:
        url = normalize_url(url)

        async def load_url() -> None:
            try:
                await script.run_command(
                    self.session.tab.page.main_frame, "startTracking"
                )  # a new #fragment loads nothing
                response = await self.session.tab.page.goto(url, wait_until="commit", timeout=0)
            except PlaywrightError as error:
                if "Download is starting" in error.message:
                    self.session.pending_requests.expect_request("download")
                elif not self.session.failure and not is_access_error(error.message):
                    reason = summarize_error(error).split(" at ")[0]
                    self.session.report_error(f"Could not open {get_url_origin(url)}: {reason}")
            else:
                if response and not response.ok:
                    self.session.events.append(PageEvent(f"The site answered with status {response.status}."))

        async def open_url() -> None:
            await self.session.login_guard.authorize_url(url)
            await self.session.answer_prompt(None)
            if new_tab:
                await self.session.open_tab()
            with self.session.login_guard.follow_redirects(url):
                await self._screen.run_action(load_url())

        return Action(f"Open {truncate_text(url, 200)}", self.observation_tools.wrap_action(open_url))

    async def _plan_back(self) -> Action:
        async def go_back() -> None:
            tab = self.session.tab
            if not (await tab.cdp.send("Page.getNavigationHistory"))["currentIndex"]:
                raise ToolError("This tab has no earlier page.")
            await script.run_command(tab.page.main_frame, "startTracking")
            await tab.page.go_back(wait_until="commit", timeout=0)

        return Action(
            "Go back", self.observation_tools.wrap_action(lambda: self._screen.run_action(go_back()))
        )

    async def _plan_tab(self, number: int, close: bool = False) -> Action:
        tabs = self.session.tabs
        if not 1 <= number <= len(tabs):
            raise ToolError(f"There are tabs 1 to {len(tabs)}.")
        if close and len(tabs) == 1:
            raise ToolError("The last tab stays open.")
        tab = tabs[number - 1]

        async def switch_or_close_tab() -> None:
            await self._screen.run_action(tab.page.close() if close else self.session.switch_to_tab(tab))

        return Action(
            f"{'Close' if close else 'Switch to'} tab {number}",
            self.observation_tools.wrap_action(switch_or_close_tab),
        )

    async def _plan_extract_table(
        self, path: str, ref: int | None = None, next_ref: int | None = None
    ) -> Action:
        """A routine's `ref` stands for a ListLocator instead of an element."""
        key = None if ref is None else self.observation_tools.renderer.get_element(ref).key
        next_key = (
            None if next_ref is None else (await self.observation_tools.resolve_target(next_ref)).element.key
        )
        locator = key if isinstance(key, ListLocator) else None
        output = await self._files.plan_table_file(path)
        pager = self.open_pager(key, next_key, locator)
        await pager.locate_list()
        export = TableExport(pager, output, self.observation_tools, self.session.context, locator)
        return Action(f"Save the table to {output.path}", export.run_export, output.risk)

    async def _plan_save_download(self, path: str) -> Action:
        session = self.session
        await session.finish_downloads()
        if not (source := session.last_download):
            raise ToolError("There is no new download. Click the file's link first.")
        action = await self._files.plan_download_move(source, path)

        async def save_download() -> ToolResult:
            result = await action.perform()
            session.last_download = None
            session.events = [event for event in session.events if str(source) not in event.text]
            return result

        return replace(action, perform=save_download)

    async def _plan_upload(self, ref: int, path: str | list[str]) -> Action:
        target = await self.observation_tools.resolve_target(ref)
        if not (paths := [path] if isinstance(path, str) else path):
            raise ToolError("`path` is an empty list. Give at least one file.")
        files = [await asyncio.to_thread(self._validate_upload_path, file_path) for file_path in paths]
        if not isinstance(node := target.element.key, DomNode) or (
            target.element.role != "file" and risk.classify_click(target)
        ):
            raise ToolError("That element does not take files.")

        single_file_error = ToolError(f"That field takes one file, but `path` has {len(files)}.")

        async def set_input_files() -> None:
            await script.run_command(node.frame, "startTracking")
            selector = await script.get_selector(node.frame, node.id, node.document)
            if len(files) > 1 and not await node.run_command("acceptsMultipleFiles"):
                raise single_file_error
            await node.frame.set_input_files(selector, files)

        async def upload_files() -> None:
            if target.element.role == "file":
                return await self._screen.run_action(set_input_files(), node.frame)
            chooser = await self.session.open_file_chooser(self._screen.click_element(target, "left"))
            if len(files) > 1 and not chooser.is_multiple():
                raise single_file_error
            return await self._screen.run_action(chooser.set_files(files), node.frame)

        summary = f"Upload {', '.join(map(str, files))}"
        question = f"{summary} to {target.place}?"
        return Action(
            summary, self.observation_tools.wrap_action(upload_files), Risk("upload", target.place, question)
        )

    def _validate_upload_path(self, path: str) -> Path:
        try:
            file = expand_path(path)
            file = file if file.is_absolute() else self._files.find_file(path)
            if not file.is_absolute() or not (file := file.resolve()).is_file():
                raise ToolError(f"There is no file {path}. Give its full path.")
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"Cannot use {path}: {error}") from error
        if any(directory.samefile(self._data_directory) for directory in file.parents):
            raise ToolError("Deskhand's own files can never be uploaded.")
        return file

    async def _plan_hand_over(self, reason: str) -> Action:
        async def wait_for_user() -> ToolResult:
            session = self.session
            await session.switch_to_tab(session.tab)
            with session.suspend_interception():
                is_done = await session.context.hand_over_to_user(reason)
            await session.authorize_open_tabs()
            message = "The user has finished." if is_done else "The user did not do it."
            status = CallStatus.from_success(is_done)
            return ToolResult(
                f"{message}\n{await self.render_view()}", status, changed=is_done, interrupts=True
            )

        return Action(f"Hand over to you: {reason}", wait_for_user)
