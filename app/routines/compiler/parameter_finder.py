"""Finds the values of a task's request that its actions typed, selected or opened."""

from collections.abc import Sequence
from urllib.parse import unquote_plus

from app.routines.compiler import item_selection, url_parameters
from app.routines.compiler.date_parameters import add_date_parameters
from app.routines.compiler.parameter_names import choose_field_name
from app.routines.compiler.parameters import ParameterExtractor, slugify
from app.routines.compiler.traced_actions import TracedAction
from app.screens.tracing.provenance import compile_whole_value_pattern


def find_parameters(actions: Sequence[TracedAction], extractor: ParameterExtractor) -> None:
    user_answers = [action.user_answer for action in actions]
    text_actions = [
        text_action
        for action in actions
        for text_action in action.parts or [action]
        if text_action.text.strip()
        and not text_action.types_secret
        and not any(map(text_action.is_typing, user_answers))
    ]
    for action in text_actions:
        _add_text_parameter(action, extractor)
    for action in text_actions:
        if not action.parameter_name:
            extractor.add_embedded_parameters(choose_field_name(action, extractor), action.text)
    for previous, action in zip([None, *actions], actions, strict=False):
        for element in filter(None, (action.trace.on, action.trace.to)):
            item_selection.add_selector_parameters(element, action, extractor)
        if previous and item_selection.is_search_result(action, previous):
            item_selection.add_result_parameters(action, previous, extractor)
        if action.step.tool == "navigate":
            url_parameters.find_parameters(action.step.arguments["url"], extractor)
    _add_proposed_parameters(actions, extractor)


def _add_text_parameter(action: TracedAction, extractor: ParameterExtractor) -> None:
    text, hint = action.text.strip(), choose_field_name(action, extractor)
    if extractor.is_unused(text) or not any(source.value == text for source in action.trace.sources):
        known_names = set(extractor.parameters)
        add_date_parameters(hint, text, extractor, action.trace.on.name if action.trace.on else "")
        new_names = [name for name in extractor.parameters if name not in known_names]
        if name := next((name for name in new_names if extractor.values[name] == text), None):
            action.parameter_name = name
            return
    proposed = extractor.proposal.get_parameter(text)
    mention = (
        proposed.mention if proposed and not proposed.date and extractor.is_unused(proposed.mention) else ""
    )
    is_code = action.is_one_time_code and (extractor.is_unused(text) or not action.trace.sources)
    if is_code or extractor.is_unused(text) or extractor.find_name(text):
        action.parameter_name = extractor.add_parameter(hint, text, required=is_code)
    elif mention:
        action.parameter_name = extractor.add_parameter(hint, text, mention=mention)
    elif action.step.tool == "select":
        action.parameter_name = extractor.add_label_parameter(hint, text)
    if action.is_login and action.parameter_name:
        extractor.login_names.add(action.parameter_name)


def _add_proposed_parameters(actions: Sequence[TracedAction], extractor: ParameterExtractor) -> None:
    """Add each value of the proposal that the rules left constant, if the request and a step both have it."""
    texts = [
        text
        for action in actions
        for text in (
            action.text,
            unquote_plus(action.step.arguments.get("url", "")),
            *((action.trace.on.name, *action.trace.on.row) if action.trace.on else ()),
        )
    ]
    for proposed in extractor.proposal.parameters:
        is_new = extractor.is_unused(proposed.value) and not extractor.find_name(proposed.value)
        if is_new and any(map(compile_whole_value_pattern(proposed.value.strip()).search, texts)):
            extractor.selector_names.add(
                extractor.add_parameter(slugify(proposed.name), proposed.value) or ""
            )
