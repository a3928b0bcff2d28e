"""Compiles a task that consists of parts: a swarm's delegations, or the steps around a model's loop."""

import itertools
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from urllib.parse import unquote

from app.loop.context import CORRECTION_TOOL_NAME
from app.protocol.actions import ACTIONS, REPEAT_TOOL_NAME, RoutineChannel, get_action
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.task import Step, Task
from app.routines.compiler.compile import compile_routine
from app.routines.compiler.loops import compile_item_loop
from app.routines.compiler.parameters import slugify
from app.routines.schema import BLOCK_FIELDS, Parameter, Routine, RoutineStep, number_steps
from app.routines.serialization import validate_routine, validate_step
from app.screens.action_tools import MASKED_TEXT
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import compile_whole_value_pattern
from app.store.redaction import MASK, SECRET_PLACEHOLDER

# Swarm tools whose calls change nothing, and whose results a routine does not need.
_OMITTED_TOOLS = ("", "delegate_task", "finish", "list_files", "search_files", CORRECTION_TOOL_NAME)
UNFINISHED_LOOP_WARNING = "This loop did not finish in the task. What the model did after it was not kept."


def is_composite_task(task: Task) -> bool:
    return task.channel == "swarm" or any(
        step.tool == REPEAT_TOOL_NAME and step.planned for step in task.steps
    )


def find_item_start(steps: Sequence[Step], item: str) -> int:
    """Return the index of the first action that selects `item`, or raise InvalidInputError."""
    pattern = compile_whole_value_pattern(item)
    for index, step in enumerate(steps) if item.strip() else ():
        if step.ok and step.trace and not get_action(step.tool).read_only:
            element = step.trace.on
            texts = [element.name, *element.row] if element else [unquote(str(step.arguments.get("url", "")))]
            if any(map(pattern.search, texts)):
                return index
    raise InvalidInputError(
        f"No step so far has opened or clicked {quote_text(item)}. "
        "Do one item, and give the whole text of the link or cell that you used."
    )


def compile_repeat(
    steps: Sequence[Step], item: str, where: Sequence[str], request: str
) -> tuple[RoutineStep, dict[str, Parameter]]:
    """Return the loop that does what `steps` did to `item`, for each row that has the texts `where`.

    The request's texts that the steps entered become its parameters, so that write checks look for them.
    """
    values: dict[str, str] = {}
    for step in steps[find_item_start(steps, item) :]:
        action, element = get_action(step.tool), step.trace and step.trace.on
        text = str(step.arguments.get(action.text_argument, "")).strip()
        is_new = text and text not in (item, MASK, *values.values()) and not SECRET_PLACEHOLDER.search(text)
        if step.ok and element and is_new and compile_whole_value_pattern(text).search(request):
            values[_find_unused_name(slugify(element.name, "text"), values)] = text
    loop = compile_item_loop(steps, item, request, values)
    field = "on" if loop.on else "at"
    locator = getattr(loop, field)
    if where and loop.at and not loop.at.column:
        raise InvalidInputError("The items are not in rows, so `where` cannot be used.")
    row = tuple(dict.fromkeys([*locator.row, *map(templates.escape_template, where)]))
    loop = loop.model_copy(update={field: locator.model_copy(update={"row": row})})
    return loop, {name: Parameter(default=text) for name, text in values.items()}


def compile_composite_task(task: Task, name: str) -> Routine:
    builder = _RoutineBuilder(task, name)
    if task.channel == "swarm":
        _add_swarm_steps(builder, task)
    else:
        _add_repeat_steps(builder, task)
    return builder.build_routine()


def _add_repeat_steps(builder: _RoutineBuilder, task: Task) -> None:
    calls = [step for step in task.steps if step.tool == REPEAT_TOOL_NAME and step.planned]
    steps: list[Step] = []
    for step in task.steps:
        # A failed call is replaced by the next one.
        if step.tool == REPEAT_TOOL_NAME and (step.ok or step is calls[-1]):
            item, where = step.arguments["item"], step.arguments.get("where", ())
            start_index = find_item_start(steps, item)
            trace = steps[start_index].trace
            if not builder.add_screen_steps(steps[:start_index], "browser_use") and trace:
                builder.add_literal_step(
                    validate_step(do="navigate", url=templates.escape_template(trace.address))
                )
            loop, parameters = compile_repeat(steps, item, where, task.instruction)
            if not step.ok:
                loop = loop.model_copy(update={"warnings": (*loop.warnings, UNFINISHED_LOOP_WARNING)})
            builder.add_routine(
                Routine(name=item, channel="browser_use", parameters=parameters, steps=(loop,))
            )
            if not step.ok:
                return
            steps = []
        elif step.reply or step.number == 1 or step.tool == CORRECTION_TOOL_NAME:  # not a step of the loop
            steps.append(step)
    builder.add_screen_steps([step for step in steps if step.tool != "finish"], "browser_use")


def _add_swarm_steps(builder: _RoutineBuilder, task: Task) -> None:
    # Agents may have run in parallel, and each one's steps belong together.
    agent_order = {
        agent: index for index, agent in enumerate(dict.fromkeys(step.agent for step in task.steps))
    }
    root_ids = {run.id for run in task.agents if not run.parent}
    for is_root, root_group in itertools.groupby(task.steps, lambda step: step.agent in root_ids):
        steps = sorted(root_group, key=lambda step: agent_order[step.agent])
        for _, agent_steps in itertools.groupby(steps, lambda step: step.agent):
            _add_agent_steps(builder, list(agent_steps), is_root)


def _add_agent_steps(builder: _RoutineBuilder, steps: list[Step], is_root: bool) -> None:
    is_on_screen = not is_root and any(step.trace and step.trace.moment for step in steps)
    for step in steps:
        is_screen_step = is_on_screen and (step.tool in ACTIONS or not step.ok)
        if is_screen_step or not step.ok or step.tool in _OMITTED_TOOLS:
            continue
        if step.tool != "move_file":
            raise ConflictError(
                f"Step {step.number} ({step.summary}) cannot be kept: a routine has no {step.tool} step."
            )
        source, path = (templates.escape_template(step.arguments[key]) for key in ("source", "destination"))
        builder.add_literal_step(validate_step(do="move_file", source=source, path=path))
    if is_on_screen:
        addresses = [*(step.trace.address or step.trace.effect.address for step in steps if step.trace)]
        is_browser = any(address.startswith(("http:", "https:", "about:")) for address in addresses)
        builder.add_screen_steps(steps, "browser_use" if is_browser else "computer_use")


class _RoutineBuilder:
    """Joins separately compiled parts. A value that one part reads replaces its text in the later ones."""

    def __init__(self, task: Task, name: str) -> None:
        self._task = task
        self._name = name
        self._steps: list[RoutineStep] = []
        self._parameters: dict[str, Parameter] = {}
        self._read_values: dict[str, str] = {}  # as recorded, by name
        self._answers: list[str] = []  # as recorded
        self._answer_fields: dict[str, object] = {}

    def add_screen_steps(self, steps: Sequence[Step], channel: RoutineChannel) -> bool:
        """Return False if `steps` have no action."""
        answer = next(
            (str(step.arguments["answer"]) for step in steps if step.tool == "finish" and step.ok), ""
        )
        if not answer and not any(
            step.ok and step.trace and not get_action(step.tool).read_only for step in steps
        ):
            return False
        # A value that is in the instruction becomes a parameter.
        instruction = "\n".join([self._task.instruction, *self._read_values.values()])
        part = compile_routine(
            self._task.copy_with(channel=channel, instruction=instruction, steps=tuple(steps)), self._name
        )
        self.add_routine(part, answer)
        return True

    def add_routine(self, part: Routine, answer: str = "") -> None:
        """`answer` is the recorded answer of `part`, from which the values that it read are taken."""
        new_names, channel = self._merge_names(part), part.channel

        def rename_variables(pattern: str) -> str:
            return _rename_variables(pattern, new_names)

        self._steps += (
            _set_channel(step.map_patterns(rename_variables), channel, new_names) for step in part.steps
        )
        answer_pattern = rename_variables(part.answer or "")
        self._answer_fields = {"answer": answer_pattern or None, "reason": part.reason}
        self._answers.append(answer)
        for name in set(templates.list_variable_names(answer_pattern)) - self._parameters.keys():
            other_names = set(templates.list_variable_names(answer_pattern)) - {name}
            pattern = _rename_variables(answer_pattern, dict.fromkeys(other_names, "*"))
            if pattern.count(f"{{{name}}}") == 1 and (
                value := templates.capture_value(pattern, answer, {}, name)
            ):
                self._read_values[name] = value

    def add_literal_step(self, step: RoutineStep) -> None:
        """Add `step`, with a placeholder for each known value in it."""
        step = step.map_patterns(partial(_insert_placeholders, values=self._known_values))
        text = templates.render_template(f"{step.source} {step.path}", {})
        warnings = tuple(
            f"{quote_text(word)} came from an agent's answer, but no step reads it, so it never changes."
            for word in dict.fromkeys(re.findall(r"[^\W_]{3,}", text))
            if any(word in answer for answer in self._answers) and word not in self._task.instruction
        )
        self._steps.append(step.model_copy(update={"warnings": warnings}))

    def build_routine(self) -> Routine:
        if not self._steps:
            raise ConflictError("This task did nothing that a routine can do, so there is nothing to keep.")
        channel = self._steps[0].channel or ("swarm" if self._steps[0].do == "move_file" else "browser_use")
        defaults = {
            name: parameter.default for name, parameter in self._parameters.items() if parameter.default
        }
        has_secret = any(MASKED_TEXT in step.arguments.values() for step in self._task.steps)
        request = templates.escape_template(self._name if has_secret else self._task.instruction)
        return validate_routine(
            {
                "name": self._name,
                "channel": channel,
                "request": _insert_placeholders(request, defaults),
                "parameters": self._parameters,
                **self._answer_fields,
                "steps": [
                    _set_channel(step, None, {}) if step.channel == channel else step for step in self._steps
                ],
            }
        )

    @property
    def _known_values(self) -> dict[str, str]:
        defaults = {
            name: parameter.default for name, parameter in self._parameters.items() if parameter.default
        }
        return defaults | self._read_values

    def _merge_names(self, part: Routine) -> dict[str, str]:
        """Add the parameters of `part`, and return the new name of each of its values."""
        new_names: dict[str, str] = {}
        names_by_value = {value: name for name, value in self._known_values.items()}
        for name, parameter in part.parameters.items():
            if known_name := names_by_value.get(parameter.default or ""):
                new_names[name] = known_name
                continue
            new_names[name] = self._reserve_name(name, new_names.values())
            pattern = compile_whole_value_pattern(parameter.default or "\0")
            # It came from an earlier agent, but from no step that reads it, so it must not be reused.
            is_unread = any(map(pattern.search, self._answers)) and not pattern.search(self._task.instruction)
            self._parameters[new_names[name]] = parameter.model_copy(
                update={"default": None} if is_unread else {}
            )
        for name, parameter in part.parameters.items():
            if parameter.follows and new_names[name] not in names_by_value.values():
                follows = tuple(new_names[source] for source in parameter.follows)
                is_from_read = not set(follows) <= self._parameters.keys()
                update = {"default": None, "follows": ()} if is_from_read else {"follows": follows}
                self._parameters[new_names[name]] = self._parameters[new_names[name]].model_copy(
                    update=update
                )
        for name in (name for step in part.steps for name in _list_defined_names(step)):
            new_names[name] = self._reserve_name(name, new_names.values())
        return new_names

    def _reserve_name(self, name: str, other_names: Iterable[str]) -> str:
        used_names = {
            *self._parameters,
            *other_names,
            *(name for step in self._steps for name in _list_defined_names(step)),
        }
        return _find_unused_name(name, used_names)


def _find_unused_name(name: str, used_names: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in used_names)


def _rename_variables(pattern: str, new_names: Mapping[str, str]) -> str:
    """Rename all at once, as one's new name may be another's old one."""
    for index, old_name in enumerate(new_names):
        pattern = templates.rename_variable(pattern, old_name, f"__{index}")
    for index, new_name in enumerate(new_names.values()):
        pattern = templates.rename_variable(pattern, f"__{index}", new_name)
    return pattern


def _list_defined_names(step: RoutineStep) -> list[str]:
    return [name for entry in number_steps([step]) for name in entry.step.defined_names]


def _set_channel(
    step: RoutineStep, channel: RoutineChannel | None, new_names: Mapping[str, str]
) -> RoutineStep:
    """Also apply `new_names` to the names that `step` and its nested steps define."""
    blocks = {
        block: tuple(_set_channel(nested, channel, new_names) for nested in getattr(step, block))
        for block in BLOCK_FIELDS
    }
    own_channel = None if get_action(step.do).channels == ("swarm",) else channel
    return step.model_copy(
        update={**blocks, "channel": own_channel, "into": new_names.get(step.into or "", step.into)}
    )


def _insert_placeholders(pattern: str, values: Mapping[str, str]) -> str:
    """Replace each whole occurrence of one of `values`, longest first, but nothing inside a placeholder."""
    for name, value in sorted(values.items(), key=lambda item: -len(item[1])):
        value_pattern = compile_whole_value_pattern(templates.escape_template(value))
        parts = re.split(r"(\{+[^{}]*\}+)", pattern)
        pattern = "".join(
            part if index % 2 else value_pattern.sub(f"{{{name}}}", part) for index, part in enumerate(parts)
        )
    return pattern
