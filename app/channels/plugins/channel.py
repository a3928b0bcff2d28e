"""The `user_plugin` channel."""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable, Sequence

import resources
from app.channels.dependencies import Dependencies
from app.channels.plugins.completion_tokens import CompletionTokenStore
from app.channels.plugins.manager import PluginManager
from app.channels.plugins.registry import PluginRegistry
from app.channels.plugins.repository import Plugin, PluginRepository
from app.channels.plugins.retrieval import MAX_PROMPT_TOKENS, EntryCandidate, build_entry_ranker
from app.channels.plugins.runner import EntryRunner
from app.channels.plugins.selection import build_entry_call, request_valid_calls
from app.loop.context import TaskContext, TaskFailed
from app.loop.tool import Toolset
from app.models.model import Message, ModelInfo, ToolCall
from app.models.ranker import ToolRanker
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, DeskhandError, NotFoundError
from app.protocol.limits import MAX_ACTIVE_TASKS, truncate_text
from app.protocol.task import Usage

MAX_DESCRIPTION_CHARS = 2400  # total for all plugins in the chat model's prompt
_EXPLICIT_CALL_PATTERN = re.compile(
    r"(?P<plugin>[\w-]+)\.(?P<entry>[^\s{]+)\s*(?P<arguments>\{.*)?", re.DOTALL
)


class PluginChannel:
    name: ChannelName = "user_plugin"
    concurrency = MAX_ACTIVE_TASKS  # a deferred task holds its slot, and must not block other tasks

    def __init__(self, dependencies: Dependencies) -> None:
        self.description = "runs the user's plugins."
        self.on_change: Callable[[], None] = lambda: None
        repository = PluginRepository(dependencies.paths.data_directory)
        self.registry = PluginRegistry(repository, dependencies.secrets, self._on_plugins_changed)
        self.manager = PluginManager(repository, self.registry, dependencies)
        self.completion_tokens = CompletionTokenStore()
        self._dependencies = dependencies
        self._model = dependencies.models.get_role_model("assessment")
        self._ranker_cache: tuple[dict[str, Plugin], ToolRanker[EntryCandidate]] | None = None

    async def check_ready(self) -> None:
        await self.registry.scan_plugins()
        if not self._list_usable_plugins():
            raise ConflictError("No plugin works yet. Add one in Settings, or see `deskhand plugins list`.")

    async def preload_entries(self) -> None:
        with contextlib.suppress(DeskhandError):  # check_ready reports the error
            await self.registry.refresh_entries(wait_for_all=False)

    async def rank_entries(
        self, text: str, context: Sequence[str], model_info: ModelInfo
    ) -> list[EntryCandidate]:
        return await (await self._load_ranker()).select_with_embeddings(
            self._dependencies.models.semantic_ranker, text, context, _get_token_budget(model_info)
        )

    async def needs_shortlist(self, model_info: ModelInfo) -> bool:
        return (await self._load_ranker()).exceeds_budget(_get_token_budget(model_info))

    async def _load_ranker(self) -> ToolRanker[EntryCandidate]:
        await self.preload_entries()
        plugins = self.registry.plugins
        if not self._ranker_cache or self._ranker_cache[0] is not plugins:
            self._ranker_cache = plugins, await asyncio.to_thread(build_entry_ranker, plugins.values())
        return self._ranker_cache[1]

    async def find_entry(self, plugin_id: str, entry_id: str) -> EntryCandidate:
        plugin = self.registry.plugins.get(plugin_id)
        if not plugin or all(entry.id != entry_id for entry in plugin.entries):
            await self.registry.refresh_entries(plugin_id)
        return _get_candidate(self.registry.get_plugin(plugin_id), entry_id)

    async def run_task(self, context: TaskContext) -> str:
        call = (
            context.task_input.call or self._parse_explicit_call(context) or await self._select_call(context)
        )
        return await self.run_call(context, call, ends_task=True)

    async def run_call(self, context: TaskContext, call: ToolCall, *, ends_task: bool) -> str:
        """Unless `ends_task`, the call is one step of a routine, and its completion only ends that step."""
        plugin_id, _, entry_id = call.name.partition(".")
        plugin, connection = await self.registry.start_plugin(plugin_id)
        runner = EntryRunner(
            context, plugin, _get_candidate(plugin, entry_id).entry, connection, self._dependencies, ends_task
        )
        usage = context.task.usage if ends_task else Usage()
        return await runner.run_to_completion(call, self.completion_tokens, usage)

    async def release_conversation(self, conversation_id: str) -> None:
        pass

    async def close_channel(self) -> None:
        await self.registry.close_connections()

    def _on_plugins_changed(self) -> None:
        usable_plugins = self._list_usable_plugins()
        chars_per_plugin = max(MAX_DESCRIPTION_CHARS // max(len(usable_plugins), 1) - 2, 16)
        descriptions = "; ".join(
            truncate_text(_describe_plugin(plugin), chars_per_plugin) for plugin in usable_plugins
        )
        self.description = f"runs these plugins: {truncate_text(descriptions, MAX_DESCRIPTION_CHARS)}"
        self.on_change()

    def _list_usable_plugins(self) -> list[Plugin]:
        return [plugin for plugin in self.registry.plugins.values() if plugin.entries or not plugin.error]

    def _parse_explicit_call(self, context: TaskContext) -> ToolCall | None:
        """Parse an instruction of the form `plugin.entry {"name": "value"}`, which needs no model."""
        match = _EXPLICIT_CALL_PATTERN.fullmatch(context.task.instruction)
        if not match or match["plugin"] not in self.registry.plugins:
            return None
        try:
            return ToolCall(f"{match['plugin']}.{match['entry']}", json.loads(match["arguments"] or "{}"))
        except ValueError as error:
            raise TaskFailed(f"The arguments are not valid JSON: {error}.") from error

    async def _select_call(self, context: TaskContext) -> ToolCall:
        """Have the model select the entry, for a task that was created without an assessment."""
        instruction = context.task.instruction
        context.set_activity("Choosing a plugin")
        candidates = await self.rank_entries(instruction, (), await self._model.get_info())
        candidates_by_name = {candidate.spec.name: candidate for candidate in candidates}
        prompt = [Message("system", resources.render_prompt("plugin_pick")), Message("user", instruction)]
        toolset = Toolset([candidate.spec for candidate in candidates])
        calls = (
            await request_valid_calls(self._model, prompt, toolset, context.add_usage)
            if candidates_by_name
            else []
        )
        if not calls:
            raise TaskFailed("No plugin has an entry for this. See `deskhand plugins list`.")
        if len(calls) > 1:
            raise TaskFailed("This needs several entries, and a task runs one. Ask for one thing at a time.")
        [(name, arguments)] = calls
        return build_entry_call(candidates_by_name[name], arguments)


def _get_candidate(plugin: Plugin, entry_id: str) -> EntryCandidate:
    if entry := next((entry for entry in plugin.entries if entry.id == entry_id), None):
        return EntryCandidate.from_entry(plugin, entry)
    if not plugin.entries:
        raise ConflictError(plugin.error or f"{plugin.label} has no entries.")
    names = truncate_text(", ".join(entry.id for entry in plugin.entries), 500)
    raise NotFoundError(f'{plugin.label} has no entry "{entry_id}". Its entries are: {names}.')


def _describe_plugin(plugin: Plugin) -> str:
    assert plugin.manifest
    entries = ", ".join(entry.id for entry in plugin.entries)
    description = " ".join([*plugin.manifest.description.split(), *([f"({entries})"] if entries else [])])
    return f"{plugin.label}: {description}"


def _get_token_budget(model_info: ModelInfo) -> int:
    return min(MAX_PROMPT_TOKENS, model_info.prompt_tokens * 3 // 5)
