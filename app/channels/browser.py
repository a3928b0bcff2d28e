"""The Browser Use channel, which runs the agent loop with browser tools."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from datetime import date

import resources
from app.channels.browser_download import find_downloaded_browser
from app.channels.channel import ScreenTools, TaskExtension
from app.channels.dependencies import Dependencies
from app.config.settings import BrowserSettings
from app.loop.context import TaskContext
from app.loop.loop import AgentLoop, Profile, build_control_specs
from app.mcp.file_tools import FILE_TOOL_SPECS, FileTools
from app.models.model import ToolCall, ToolSpec
from app.models.tiers import TierModel
from app.protocol.channels import ChannelName
from app.protocol.errors import DeskhandError
from app.screens.browser.executable import find_installed_browser
from app.screens.browser.start_url import find_start_url
from app.screens.guide import SnapshotGuide
from app.store.secrets import SecretKind, format_secret_placeholder, get_url_origin
from app.system.display import has_display
from app.system.filesystem import expand_path
from app.system.imports import import_in_thread
lazy from app.screens.browser.connection import BrowserConnection, BrowserLauncher
lazy from app.screens.browser.task_session import TaskBrowserSession
lazy from app.screens.browser.tools import BrowserTools, build_browser_specs


class BrowserNotFoundError(DeskhandError):
    pass


def find_browser(settings: BrowserSettings) -> str:
    """Return the path of the browser executable, or the CDP URL to attach to. Blocking."""
    if settings.cdp_url:
        return settings.cdp_url
    if settings.executable:
        if executable := shutil.which(str(expand_path(settings.executable))):
            return executable
        raise DeskhandError(
            f"There is no program at {settings.executable}. Correct it in Settings (browser.executable), "
            "or in DESKHAND_BROWSER."
        )
    if executable := find_installed_browser() or find_downloaded_browser():
        return executable
    raise BrowserNotFoundError(
        "No browser was found. Fetch one in Settings > Browser, or install Chrome, Edge or Chromium."
    )


def append_download_paths(answer: str, context: TaskContext) -> str:
    return "\n".join([answer, *(f"Downloaded: {path}" for path in context.task.files if path not in answer)])


class BrowserChannel:
    name: ChannelName = "browser_use"
    description = (
        "does things on web sites in a real browser: opens, searches, reads, fills in forms, downloads."
    )

    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self.model = dependencies.models.get_role_model("browser")
        # Wraps the context of each model task, to offer tools that a higher layer implements.
        self.extend_task: Callable[[TaskContext], TaskExtension] | None = None
        self._browser_location = ""
        self._launcher: BrowserLauncher | None = None
        self._launch_config: tuple[str, object] = "", None
        self._active_session_count = 0
        self._closing_tasks: list[asyncio.Task[None]] = []
        self.apply_settings()

    def apply_settings(self) -> None:
        self.concurrency = self._dependencies.settings.browser.tasks
        self._browser_location = ""

    async def check_ready(self) -> None:
        self._browser_location = ""
        await self._locate_browser()
        await self.model.refresh_info()

    async def _locate_browser(self) -> str:
        if location := self._browser_location:
            return location
        settings = self._dependencies.settings.browser
        location = await asyncio.to_thread(find_browser, settings)
        if not (settings.cdp_url or settings.headless or has_display()):
            raise DeskhandError(
                "There is no display to show the browser on. Set DESKHAND_HEADLESS=1 to hide it."
            )
        if settings == self._dependencies.settings.browser:
            self._browser_location = location
        return location

    async def run_task(self, context: TaskContext, model: TierModel | None = None) -> str:
        """`model` replaces the configured one."""
        model = model or self.model
        extension = self.extend_task(context) if self.extend_task else None
        context = extension or context
        async with self.open_screen(context, vision=(await model.get_info()).vision) as tools:
            # A follow-up task's tab may hold a half-filled form.
            is_blank = not get_url_origin(tools.session.tab.page.url)
            url = (
                find_start_url(context.task.instruction, context.task_input.user_messages)
                if is_blank
                else None
            )
            profile = Profile(
                await self.build_prompt(),
                model,
                [tools],
                finish_writes=tools.finish_writes,
                guide=SnapshotGuide(tools.observation_tools, tools.list_page_errors),
                first_call=ToolCall("navigate", {"url": url}) if url else None,
            )
            if extension:
                profile = replace(profile, sources=[*profile.sources, extension.build_tool_source(tools)])
            answer = await AgentLoop(profile, context, self._dependencies.settings.limits).run_task(
                context.task.instruction
            )
        return append_download_paths(answer, context)

    async def build_profile(self, tools: ScreenTools) -> Profile:
        tools.observation_tools.vision = (await self.model.get_info()).vision
        return Profile(await self.build_prompt(), self.model, [tools])

    async def warm_model(self) -> None:
        if (model_info := await self.model.get_info()).is_self_hosted:
            await import_in_thread(lambda: BrowserTools)
            specs = [
                *build_browser_specs(vision=model_info.vision),
                *FILE_TOOL_SPECS,
                *build_control_specs(has_guide=True),
            ]
            await self.model.warm_cache(await self.build_prompt(), specs)

    async def list_tool_specs(self) -> Sequence[ToolSpec]:
        await import_in_thread(lambda: BrowserTools)
        return [*build_browser_specs(vision=True), *FILE_TOOL_SPECS]

    @contextlib.asynccontextmanager
    async def open_screen(
        self, context: TaskContext, *, vision: bool, model_name: str = ""
    ) -> AsyncIterator[BrowserTools]:
        """Open tabs for the task of `context`, and yield the tools that operate on them."""
        async with self._acquire_connection(context) as connection:
            dependencies = self._dependencies
            files = FileTools(dependencies.builtin_servers, dependencies.settings, context)
            session = TaskBrowserSession(connection, context, dependencies.own_ports, dependencies.secrets)
            tools = BrowserTools(
                session, dependencies.secrets, dependencies.paths.data_directory, files, vision=vision
            )
            try:
                await session.start_session()
                context.thumbnail_provider = tools.capture_thumbnail
                yield tools
                await session.finish_downloads()
                session.mark_tab_reusable()
            finally:
                context.thumbnail_provider = None
                session.end_session()

    @contextlib.asynccontextmanager
    async def _acquire_connection(self, context: TaskContext) -> AsyncIterator[BrowserConnection]:
        """Yield the browser connection. If settings have changed and no task is using it, relaunch first."""
        location = await self._locate_browser()
        if not self._launcher:  # importing Playwright on the event loop would delay a cancellation
            await import_in_thread(lambda: BrowserTools)

        context.set_activity("Opening the browser")
        settings = self._dependencies.settings.browser
        launch_config = location, settings.model_dump(exclude={"tasks"})
        if self._launcher and self._launch_config != launch_config and not self._active_session_count:
            self._closing_tasks.append(asyncio.create_task(self._launcher.close_browser()))
            self._launcher = None
        if not self._launcher:
            self._launcher = BrowserLauncher(settings, self._dependencies.paths.browser_profile)
            self._launch_config = launch_config
        self._active_session_count += 1
        try:
            if self._closing_tasks:  # two browsers cannot share the profile
                await asyncio.wait(self._closing_tasks)
            yield await self._launcher.get_connection(self._launch_config[0])
        finally:
            self._active_session_count -= 1

    async def release_conversation(self, conversation_id: str) -> None:
        if self._launcher:
            self._launcher.release_conversation(conversation_id)

    async def close_channel(self) -> None:
        await asyncio.gather(*self._closing_tasks)
        if self._launcher:
            await self._launcher.close_browser()

    async def build_prompt(self) -> str:
        secrets = await self._dependencies.secrets.list_site_secrets()
        placeholders = "; ".join(
            f"{format_secret_placeholder(name)} on {secret.site}"
            + " (the current one-time code)" * (secret.kind is SecretKind.TOTP)
            for name, secret in secrets.items()
            if secret.kind is not SecretKind.HTTP
        )
        secrets_instruction = (
            f"To enter a saved secret, type its placeholder: {placeholders}" if placeholders else ""
        )
        return resources.render_prompt(
            "browser", today=f"{date.today():%A %Y-%m-%d}", secrets=secrets_instruction
        )
