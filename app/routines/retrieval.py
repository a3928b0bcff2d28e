"""Ranks routines by relevance to a chat message, and describes them as tools for the assessment."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from app.mcp.client.tool_adapter import sanitize_tool_name
from app.models.model import Json, ToolSpec
from app.models.ranker import ToolRanker
from app.models.semantic_ranker import SemanticRanker
from app.protocol.limits import truncate_text
from app.routines.schema import Routine
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.store.keyword_index import Document

TOKEN_BUDGET = 1000  # for routines in the assessment prompt
MAX_DESCRIPTION_CHARS = 400
# A small model writes 3 for "3", and rejecting that would cost another request.
_ANY_VALUE = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]


@dataclass(frozen=True)
class RoutineCandidate:
    routine: Routine
    spec: ToolSpec

    @classmethod
    def from_routine(cls, routine: Routine) -> RoutineCandidate:
        properties: dict[str, Json] = {}
        for name, parameter in routine.parameters.items():
            properties[name] = {"anyOf": _ANY_VALUE}
            if parameter.follows:
                example = quote_text(truncate_text(parameter.default or "", 60))
                properties[name]["description"] = (
                    f"Give it with {', '.join(parameter.follows)}, like {example}"
                )
            elif parameter.default is not None:
                properties[name]["description"] = (
                    f"If left out: {quote_text(truncate_text(parameter.default, 60))}"
                )
        required_names = [name for name, parameter in routine.parameters.items() if parameter.default is None]
        schema = {
            "type": "object",
            "properties": properties,
            **({"required": required_names} if required_names else {}),
        }
        description = truncate_text(
            f"Routine {quote_text(routine.name)}: {routine.request}", MAX_DESCRIPTION_CHARS
        )
        return cls(
            routine,
            ToolSpec(sanitize_tool_name(f"routine-{routine.name.replace(' ', '_')}"), description, schema),
        )

    @property
    def document(self) -> Document:
        return Document(self.routine.name, templates.render_template(self.routine.request, {}))


async def rank_routines(
    semantic_ranker: SemanticRanker,
    routines: Sequence[Routine],
    text: str,
    context: Sequence[str],
    token_budget: int,
) -> list[RoutineCandidate]:
    if not routines:
        return []
    ranker = await asyncio.to_thread(lambda: ToolRanker(list(map(RoutineCandidate.from_routine, routines))))
    return await ranker.select_with_embeddings(semantic_ranker, text, context, token_budget)
