"""Selects trajectories, and formats them as rows for supervised tuning (SFT) or preference tuning (DPO)."""

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.config.settings import Tier
from app.datasets.grader import grade_trajectory
from app.datasets.trajectories import Trajectory, TrajectoryBuilder
from app.loop.redaction import map_text
from app.models.model import Json
from app.preferences.credentials import load_secrets
from app.preferences.service import PreferencesService
from app.protocol.errors import NotFoundError
from app.store.ratings import RatingRepository, Thumb
from app.store.tasks import TaskRepository

FORMAT_VERSION = 1
BATCH_SIZE = 20  # tasks loaded per database call


class ExportFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["sft", "dpo"] = "sft"
    tasks: list[str] = Field(default_factory=list)
    conversation: str | None = None
    tier: Tier | None = None
    outcome: Literal["good", "completed", "failed", "cancelled", "any"] | None = None
    judge: bool = False


class DatasetExporter:
    def __init__(self, preferences: PreferencesService, export_filter: ExportFilter) -> None:
        self._preferences = preferences
        self._dependencies = dependencies = preferences.dependencies
        self._filter = export_filter
        self._task_repository = TaskRepository(dependencies.database)
        self._ratings = RatingRepository(dependencies.database)
        self._thumbs: dict[str, Thumb] = {}

    async def generate_lines(self) -> AsyncIterator[str]:
        """Yield one JSON row per line. SFT streams in batches; DPO holds all pairable attempts in memory."""
        # Steps were redacted when stored. Secrets that have been saved since must be redacted too.
        await load_secrets(self._preferences)
        self._thumbs = await self._ratings.get_all_thumbs()
        attempts: defaultdict[tuple[str, str], list[tuple[Trajectory, bool]]] = defaultdict(list)
        outcome = self._filter.outcome or ("good" if self._filter.format == "sft" else "any")
        async for trajectory in self._generate_trajectories():
            if outcome not in ("good", "any", trajectory.status):
                continue
            is_good = await self._is_good(trajectory)
            if outcome == "good" and not is_good:
                continue
            if self._filter.format == "sft":
                yield await asyncio.to_thread(self._serialize_row, _build_sft_row(trajectory, is_good))
            elif is_good is not None:
                attempt_key = (trajectory.profile, " ".join(trajectory.instruction.casefold().split()))
                attempts[attempt_key].append((trajectory, is_good))
        for labelled_attempts in attempts.values():
            for row in _generate_dpo_rows(labelled_attempts):
                yield await asyncio.to_thread(self._serialize_row, row)

    async def _generate_trajectories(self) -> AsyncIterator[Trajectory]:
        export_filter, task_groups = self._filter, await self._task_repository.list_task_groups()
        if unknown_ids := set(export_filter.tasks) - {task_id for task_id, _ in task_groups}:
            raise NotFoundError(f'There is no task "{min(unknown_ids)}".')
        if export_filter.conversation and all(
            group != export_filter.conversation for _, group in task_groups
        ):
            raise NotFoundError(f'No task belongs to the conversation "{export_filter.conversation}".')
        selected_tasks = {
            task_id: group
            for task_id, group in task_groups
            if (not export_filter.tasks or task_id in export_filter.tasks)
            and export_filter.conversation in (None, group)
        }
        groups = defaultdict(list)
        for task_id, group in task_groups:
            groups[group].append(task_id)
        # A sub-agent's history can come from any earlier task of its conversation or run.
        required_tasks = {
            task_id: group for group in dict.fromkeys(selected_tasks.values()) for task_id in groups[group]
        }
        ordered_ids, current_group, builder = list(required_tasks), None, TrajectoryBuilder()
        for index in range(0, len(ordered_ids), BATCH_SIZE):
            for task, initial_prompts in await self._task_repository.load_with_initial_prompts(
                ordered_ids[index : index + BATCH_SIZE]
            ):
                if required_tasks[task.id] != current_group:
                    current_group, builder = required_tasks[task.id], TrajectoryBuilder()
                for trajectory in builder.build_trajectories(task, initial_prompts) if task.ended else ():
                    if task.id in selected_tasks and export_filter.tier in (
                        None,
                        trajectory.initial_prompt.tier,
                    ):
                        yield trajectory

    async def _is_good(self, trajectory: Trajectory) -> bool | None:
        """Use the user's rating, else the grader's verdict, else the status. Return None if unknown."""
        thumb = self._thumbs.get(trajectory.task.id)
        if thumb == "down":
            return False
        if thumb == "up" and not trajectory.is_delegated:
            return True  # even for a failed task: aborting can be correct
        if trajectory.status == "failed":
            return False
        if trajectory.status == "cancelled" or not trajectory.is_finished:
            return None
        if self._filter.judge and not thumb:
            dependencies = self._dependencies
            return await grade_trajectory(
                trajectory,
                dependencies.models.tiers["frontier"],
                self._ratings,
                dependencies.secrets.redact_text,
            )
        return True

    def _serialize_row(self, row: Json) -> str:
        return json.dumps(
            map_text({"version": FORMAT_VERSION, **row}, self._dependencies.secrets.redact_text)
        )


def _build_sft_row(trajectory: Trajectory, is_good: bool | None) -> Json:
    return {
        "messages": _trim_to_last_reply(trajectory.messages),
        "tools": trajectory.initial_prompt.tools,
        "task": trajectory.task.id,
        "profile": trajectory.profile,
        "tier": trajectory.initial_prompt.tier,
        "model": trajectory.initial_prompt.model,
        "outcome": trajectory.status,
        "label": "unknown" if is_good is None else "good" if is_good else "bad",
    }


def _generate_dpo_rows(labelled_attempts: list[tuple[Trajectory, bool]]) -> Iterator[Json]:
    """Each attempt is in at least one pair, and the pair count is linear in the attempt count."""
    good_attempts, bad_attempts = (
        [trajectory for trajectory, is_good in labelled_attempts if is_good == expected_label]
        for expected_label in (True, False)
    )
    pairs = zip(itertools.cycle(good_attempts), itertools.cycle(bad_attempts))
    for good_attempt, bad_attempt in itertools.islice(pairs, max(len(good_attempts), len(bad_attempts))):
        chosen, rejected = (
            _trim_to_last_reply(list(trajectory.own_messages))[1:]
            for trajectory in (good_attempt, bad_attempt)
        )
        prefix_length = 0
        while prefix_length < min(len(chosen), len(rejected)) and _is_same_message(
            chosen[prefix_length], rejected[prefix_length]
        ):
            prefix_length += 1
        if prefix_length == min(len(chosen), len(rejected)):
            continue  # the attempts do not diverge
        if not chosen[prefix_length]["role"] == rejected[prefix_length]["role"] == "assistant":
            # The attempts diverge at a tool result, so both completions start with the preceding call.
            prefix_length = max(
                index for index in range(prefix_length) if chosen[index]["role"] == "assistant"
            )
        prompt_messages = good_attempt.messages[: len(good_attempt.previous_messages) + 2]
        yield {
            "prompt": [*prompt_messages, *chosen[:prefix_length]],
            "chosen": chosen[prefix_length:],
            "rejected": rejected[prefix_length:],
            "tools": good_attempt.initial_prompt.tools,
            "profile": good_attempt.profile,
            "chosen_task": good_attempt.task.id,
            "rejected_task": bad_attempt.task.id,
        }


def _is_same_message(first: Json, second: Json) -> bool:
    calls = [[call["function"] for call in message.get("tool_calls", ())] for message in (first, second)]
    return first["role"] == second["role"] and first["content"] == second["content"] and calls[0] == calls[1]


def _trim_to_last_reply(messages: list[Json]) -> list[Json]:
    """Drop the tool results after the last assistant message, which carry no training signal."""
    return messages[
        : max(index for index, message in enumerate(messages) if message["role"] == "assistant") + 1
    ]
