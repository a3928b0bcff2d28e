"""Grades a trajectory with the frontier model. Verdicts are cached, so each is requested once."""

import contextlib
import json
from collections.abc import Callable

import resources
from app.datasets.trajectories import Trajectory
from app.loop.tool import BOOLEAN, STRING, ToolError, Toolset, build_object_schema
from app.models.model import Message, Model, ModelError, ToolSpec, truncate_to_tokens
from app.store.ratings import RatingRepository

VERDICT_TOOLSET = Toolset(
    [ToolSpec("verdict", "Give your judgement.", build_object_schema({"good": BOOLEAN}, reason=STRING))]
)
MAX_ATTEMPTS = 2


async def grade_trajectory(
    trajectory: Trajectory, model: Model, ratings: RatingRepository, redact_text: Callable[[str], str]
) -> bool:
    model_info = await model.get_info()
    cache_key = (trajectory.task.id, trajectory.agent, model_info.name)
    if (cached_verdict := await ratings.get_verdict(*cache_key)) is not None:
        return cached_verdict
    # Each message gets an equal share of the token budget, so the last messages are never dropped.
    tokens_per_message = (model_info.prompt_tokens - 500) // len(trajectory.own_messages) - 20
    lines = []
    for message in trajectory.own_messages:
        calls = [call["function"] for call in message.get("tool_calls", ())]
        text = redact_text(message["content"] + (json.dumps(calls, ensure_ascii=False) if calls else ""))
        lines.append(f"{message['role']}: {truncate_to_tokens(text, max(tokens_per_message, 1))}")
    prompt = [Message("system", resources.render_prompt("judge")), Message("user", "\n\n".join(lines))]
    for _ in range(MAX_ATTEMPTS):
        for call in (await model.generate_reply(prompt, VERDICT_TOOLSET.specs)).message.calls:
            with contextlib.suppress(ToolError):
                is_good = bool(VERDICT_TOOLSET.validate_call(call)["good"])
                await ratings.set_verdict(*cache_key, is_good)
                return is_good
    raise ModelError(
        f"{model_info.name} gave no verdict on task {trajectory.task.id}. Export without --judge."
    )
