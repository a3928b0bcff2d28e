"""Runs one swarm task: the orchestrator and all of its delegations."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase

import resources
from app.channels.browser import BrowserChannel
from app.channels.dependencies import Dependencies
from app.channels.desktop import DesktopChannel
from app.channels.swarm.agent_context import AgentContext, SharedTaskState
from app.channels.swarm.agent_pool import AgentPool, PooledAgent
from app.channels.swarm.browser_session import AgentBrowserSession, open_browser_session
from app.channels.swarm.desktop_session import open_desktop_session
from app.channels.swarm.profiles import ORCHESTRATOR, ProfileFile, ProfileSet
from app.channels.swarm.tool_subset import ToolSubset
from app.loop.context import LimitReached, TaskContext, TaskFailed
from app.loop.loop import AgentLoop, Profile
from app.loop.tool import (
    Action,
    Tool,
    ToolError,
    ToolResult,
    ToolSource,
    build_enum_schema,
    build_object_schema,
)
from app.models.model import DailyLimitError, Message
from app.protocol.errors import ConflictError, DeskhandError
from app.protocol.limits import MAX_TEXT_CHARS, truncate_text
from app.protocol.task import AgentRun, Step

STALE_TABS_NOTICE = "The pages of your earlier tasks are gone, and their refs mean nothing now.\n\n"
STALE_WINDOWS_NOTICE = "The refs and window numbers of your earlier tasks mean nothing now.\n\n"
QUERY_SCHEMA = {"type": "string", "minLength": 1, "maxLength": MAX_TEXT_CHARS}


class SwarmRunner:
    def __init__(
        self,
        context: TaskContext,
        profile_set: ProfileSet,
        agent_pool: AgentPool,
        dependencies: Dependencies,
        browser: BrowserChannel,
        desktop: DesktopChannel,
    ) -> None:
        task = context.task
        self.team_id = task.run or task.conversation or task.id
        self._root_context = context
        self._shared_state = SharedTaskState(context)
        self._profile_set = profile_set
        self._agent_pool = agent_pool
        self._test_store = agent_pool.create_test_store(self.team_id)
        self._dependencies = dependencies
        self._settings = dependencies.settings.file.swarm
        self._browser = browser
        self._desktop = desktop
        self._browser_exit_stack = contextlib.AsyncExitStack()
        self._idle_browser_sessions: defaultdict[str, list[AgentBrowserSession]] = defaultdict(list)

    async def run_task(self) -> str:
        """The orchestrator starts each task with an empty history; only its connections are reused."""
        agent = self._agent_pool.acquire_agent(self.team_id, ORCHESTRATOR, self._profile_set.orchestrator)
        try:
            async with (
                self._browser_exit_stack,
                self._track_agent_run(agent, self._root_context.task.instruction, None) as context,
            ):
                return await self._run_orchestrator(agent, context)
        finally:
            agent.history = []
            self._agent_pool.release_agent(self.team_id, agent)

    async def _run_orchestrator(self, agent: PooledAgent, context: AgentContext) -> str:
        memory = self._dependencies.builtin_servers.memory if "memory" in agent.profile.servers else None
        recalled_notes = await memory.build_task_preamble(context) if memory else ""
        task_input, instruction = context.task_input, context.task.instruction
        task_message = Message(
            "user", f"{recalled_notes}{task_input.previous_results}Task: {instruction}", task_input.images
        )
        try:
            answer = await self._run_agent(agent, context, task_message, 0)
        except TaskFailed as error:
            if memory:
                await memory.store_outcome(context, str(error), success=False)
            raise
        if memory:
            await memory.store_outcome(context, answer, success=True)
        return self._test_store.append_unsaved_files(answer)

    async def _run_delegation(self, name: str, query: str, parent_run_id: str, depth: int) -> str:
        agent = self._agent_pool.acquire_agent(self.team_id, name, self._profile_set.profiles[name])
        task_input = self._root_context.task_input
        task_input.read_local_data |= agent.has_read_local_data
        task_input.login_sites |= agent.login_sites
        try:
            async with self._track_agent_run(agent, query, parent_run_id) as context:
                return await self._run_agent(agent, context, Message("user", f"Task: {query}"), depth)
        finally:
            agent.delegation_count += 1
            agent.has_read_local_data = task_input.read_local_data
            agent.login_sites = set(task_input.login_sites)
            # `history` is empty if the context window overflowed, or if tool calls were left unanswered.
            if agent.history and agent.delegation_count < self._settings.max_sub_agent_lifespan:
                self._agent_pool.release_agent(self.team_id, agent)
            else:
                self._agent_pool.retire_agent(agent)

    @contextlib.asynccontextmanager
    async def _track_agent_run(
        self, agent: PooledAgent, query: str, parent_run_id: str | None
    ) -> AsyncIterator[AgentContext]:
        """Add the agent to the task's agent tree, and record its final status."""
        agent_run = AgentRun(
            parent=parent_run_id,
            profile=agent.name,
            query=truncate_text(self._root_context.redact_secrets(query), 200),
            tier=agent.profile.tier,
            model=(await agent.model.get_info()).name,
            follows=agent.last_run_id if agent.history else None,
        )
        agent.last_run_id = agent_run.id
        context = AgentContext(self._shared_state, agent_run, agent.profile.required_channel)
        try:
            yield context
        except BaseException as error:
            context.update_run(status="failed" if isinstance(error, Exception) else "cancelled")
            raise
        context.update_run(status="completed")

    async def _run_agent(
        self, agent: PooledAgent, context: AgentContext, task_message: Message, depth: int
    ) -> str:
        profile, role_prompt = agent.profile, agent.profile.prompt
        previous_history, agent.history = agent.history, []
        tools, notes = await self._connect_servers(agent, context)
        specialists, unavailable_notes = self._list_specialists(profile, context, depth)
        delegation_tools = (
            [self._build_delegation_tool(specialists, context.agent_run.id, depth + 1)]
            if specialists or not depth
            else []
        )
        tools = _filter_allowed_tools(profile, tools)
        if any(self._profile_set.profiles[name].answer == "test_file" for name in specialists):
            tools += [self._test_store.build_save_tool(tool) for tool in tools if tool.name == "write_file"]
        sources: list[ToolSource] = [ToolSubset([*delegation_tools, *tools])]
        async with contextlib.AsyncExitStack() as stack:
            if profile.required_channel == "browser_use":
                browser_session = await stack.enter_async_context(self._acquire_browser_session(agent))
                screen_tools = await browser_session.list_tools(
                    include_inspector="inspector" in profile.servers
                )
                has_files = "files" in profile.servers
                is_offered = {
                    "upload": has_files,
                    "append_row": has_files and not profile.read_only,
                    "move_file": False,  # the files server has a tool of this name
                }
                screen_tools = [tool for tool in screen_tools if is_offered.get(tool.name, True)]
                sources.append(
                    ToolSubset(
                        _filter_allowed_tools(profile, screen_tools),
                        browser_session.render_view,
                        browser_session.browser_tools.mark_results_read,
                    )
                )
                role_prompt = f"{await self._browser.build_prompt()}\n{role_prompt}"
                if previous_history and agent.last_browser_session_id != browser_session.id:
                    task_message = replace(task_message, text=STALE_TABS_NOTICE + task_message.text)
                agent.last_browser_session_id = browser_session.id
            elif profile.required_channel == "computer_use":
                session_context = open_desktop_session(
                    self._desktop, self._root_context, await agent.model.get_info()
                )
                desktop_tools = await stack.enter_async_context(session_context)
                screen_tools = [replace(tool, channel="computer_use") for tool in desktop_tools.list_tools()]
                sources.append(
                    ToolSubset(
                        _filter_allowed_tools(profile, screen_tools),
                        desktop_tools.render_view,
                        desktop_tools.mark_results_read,
                    )
                )
                role_prompt = f"{(await self._desktop.build_profile(desktop_tools)).prompt}\n{role_prompt}"
                task_message = (
                    replace(task_message, text=STALE_WINDOWS_NOTICE + task_message.text)
                    if previous_history
                    else task_message
                )
            notes_text = "\n".join(f"Not available now: {note}" for note in (*notes, *unavailable_notes))
            if "files" in profile.servers and (directories := self._dependencies.settings.file.files.folders):
                notes_text += f"\nThe user has granted these folders: {', '.join(map(str, directories))}"
            prompt = resources.render_prompt(
                "swarm", role=role_prompt, today=f"{date.today():%A %Y-%m-%d}", notes=notes_text
            )
            validate_answer = self._test_store.validate_answer if profile.answer == "test_file" else None
            loop = AgentLoop(
                Profile(prompt, agent.model, sources, validate_answer),
                context,
                self._dependencies.settings.limits,
            )
            try:
                return await loop.run_with_history(previous_history, task_message)
            finally:
                agent.history = loop.reusable_messages

    async def _connect_servers(
        self, agent: PooledAgent, context: AgentContext
    ) -> tuple[list[Tool], list[str]]:
        """Return the tools of the agent's servers, and an error message for each unavailable server.

        Only the orchestrator continues without a server. For a specialist, the error is raised.
        """
        context.set_activity("Connecting")
        tools: list[Tool] = []
        notes = []
        for result in await asyncio.gather(
            *(server.list_tools(context) for server in agent.servers), return_exceptions=True
        ):
            if not isinstance(result, BaseException):
                tools += result
            elif isinstance(result, DeskhandError) and not context.agent_run.parent:
                notes.append(_record_setup_error(context, str(result)))
            else:
                raise result
        return tools, notes

    def _list_specialists(
        self, profile: ProfileFile, context: AgentContext, depth: int
    ) -> tuple[dict[str, str], list[str]]:
        """Return the available specialists' descriptions by name, and the reasons that others are not."""
        profile_set = self._profile_set
        names = profile.delegates if depth < self._settings.max_depth else []
        if not depth and not names:
            names = [name for name in (*profile_set.profiles, *profile_set.problems) if name != ORCHESTRATOR]
        available, unavailable_notes = {}, []
        for name in names:
            if error_message := profile_set.problems.get(name):
                unavailable_notes.append(_record_setup_error(context, error_message))
                continue
            try:
                if required_channel := profile_set.profiles[name].required_channel:
                    context.require_channel(required_channel)
                available[name] = profile_set.profiles[name].description
            except ConflictError as error:
                unavailable_notes.append(f"the specialist {name}. {error}")
        return available, unavailable_notes

    def _build_delegation_tool(self, specialists: dict[str, str], parent_run_id: str, depth: int) -> Tool:
        semaphore = asyncio.Semaphore(self._settings.max_parallel_delegations)

        async def plan_delegation(agent: str, query: str) -> Action:
            async def perform_delegation() -> ToolResult:
                try:
                    async with semaphore:
                        return ToolResult(
                            await self._run_delegation(agent, query, parent_run_id, depth) or "Done."
                        )
                except LimitReached, DailyLimitError:
                    raise
                except DeskhandError as error:
                    raise ToolError(f"{agent} failed: {error}") from error

            return Action(
                f"Delegate to {agent}: {truncate_text(self._root_context.redact_secrets(query), 200)}",
                perform_delegation,
            )

        specialist_lines = "".join(f"\n- {name}: {description}" for name, description in specialists.items())
        return Tool(
            "delegate_task",
            f"Have a specialist do a piece of work, and get its answer. The "
            f"specialists:{specialist_lines or ' none'}",
            build_object_schema({"agent": build_enum_schema(*specialists), "query": QUERY_SCHEMA}),
            plan_delegation,
            parallel=True,
        )

    @contextlib.asynccontextmanager
    async def _acquire_browser_session(self, agent: PooledAgent) -> AsyncIterator[AgentBrowserSession]:
        self._root_context.require_channel("browser_use")
        if idle_sessions := self._idle_browser_sessions[agent.name]:
            browser_session = next(
                (
                    browser_session
                    for browser_session in idle_sessions
                    if browser_session.id == agent.last_browser_session_id
                ),
                idle_sessions[-1],
            )
            idle_sessions.remove(browser_session)
        else:
            session_context = open_browser_session(
                self._browser, self._root_context, vision=(await agent.model.get_info()).vision
            )
            browser_session = await self._browser_exit_stack.enter_async_context(session_context)
        try:
            yield browser_session
        finally:
            idle_sessions.append(browser_session)


def _filter_allowed_tools(profile: ProfileFile, tools: Sequence[Tool]) -> list[Tool]:
    return [tool for tool in tools if any(fnmatchcase(tool.name, pattern) for pattern in profile.tools)]


def _record_setup_error(context: AgentContext, error_message: str) -> str:
    """Record `error_message` as a failed step, so that the user sees it even if the model omits it."""
    error_message = context.redact_secrets(error_message)
    context.record_step(
        Step(tool="", summary=truncate_text(error_message, 500), ok=False, output=error_message)
    )
    return error_message
