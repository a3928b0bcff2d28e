"""Finds the actions that a later run may not need, because the browser persists their result."""

from collections.abc import Sequence

from app.routines.compiler.traced_actions import TracedAction
from app.screens.matching.postconditions import strip_url_query
from app.screens.snapshot import Snapshot, quote_text

MAX_SUBMIT_ACTIONS = 3  # from a credential to the action that submits it
MAX_LEADING_CLICKS = 2  # such as an account menu, and its link to the login page


def mark_optional_actions(actions: Sequence[TracedAction], *, is_answer_read: bool) -> None:
    """A form that ends the task, or needs approval, is the task's purpose, and is not treated as a login."""
    for index, action in enumerate(actions):
        if _is_notice_dismissal(actions, index):
            action.is_optional = True
        if action.step.tool == "hand_over" and _unlocks_next_element(action, actions[index + 1 :]):
            action.is_optional = True
            _mark_leading_actions(actions[:index], action.after)
        if action.is_login or not action.types_secret or action.trace.card_entry:
            continue
        first_index, last_index = _find_login_start(actions, index), _find_login_end(actions, index)
        if (
            first_index is None
            or last_index is None
            or (last_index == len(actions) - 1 and not is_answer_read)
        ):
            continue
        for login_action in actions[first_index : last_index + 1]:
            login_action.is_login = login_action.is_optional = True
        # Whether a second factor follows the password depends on what the site remembers.
        for login_action in actions[index:last_index]:
            login_action.has_session_effect = not login_action.spec.sets_value or _submits(login_action)
        _mark_leading_actions(actions[:first_index], actions[last_index].after)


def _is_notice_dismissal(actions: Sequence[TracedAction], index: int) -> bool:
    """Return True for a click that only removes a notice which came with the page, in any language."""
    action, element, effect = actions[index], actions[index].trace.on, actions[index].trace.effect
    if action.step.tool != "click" or not element or action.trace.asks or index == len(actions) - 1:
        return False
    if not effect.gone or effect.download or element.area == "form" or (element.in_row and element.row):
        return False
    if element.role not in ("button", "link", "clickable") or not (element.near or element.section):
        return False
    if element.area != "dialog" and (action.writes or effect.texts or effect.controls):
        return False
    # A dialog or menu that the task opened, and its suggestions, are a part of the task.
    for previous in reversed(actions[:index]):
        if previous.spec.navigates or _has_navigated(previous):
            break
        if previous.step.tool != "scroll" and not previous.is_optional:
            line_prefix = f"{element.role} {quote_text(element.name)}"
            was_present = (
                _has_element(previous.before, action) if previous.before else element.area != "dialog"
            )
            if not was_present or any(
                line.startswith(line_prefix) for line in previous.trace.effect.controls
            ):
                return False
    return True


def _unlocks_next_element(hand_over: TracedAction, later_actions: Sequence[TracedAction]) -> bool:
    """Return True if the user had to act, as for a manual login, before the next element appeared."""
    next_action = next(iter(later_actions), None)
    return bool(
        hand_over.before
        and next_action
        and next_action.trace.on
        and not _has_element(hand_over.before, next_action)
    )


def _find_login_start(actions: Sequence[TracedAction], password_index: int) -> int | None:
    """Return None if the password is one of many fields, as in a form that creates an account."""
    page = strip_url_query(actions[password_index].trace.address)
    first_index = password_index
    while (
        first_index
        and (previous := actions[first_index - 1]).spec.sets_value
        and strip_url_query(previous.trace.address) == page
        and not _submits(previous)
    ):
        first_index -= 1
    if password_index - first_index > 1:
        return None
    if first_index == password_index:  # the user name may have a page of its own
        for index in range(max(password_index - 2, 0), password_index):
            is_first_entry = not any(earlier.spec.sets_value for earlier in actions[:index])
            element = actions[index].trace.on
            is_text_field = actions[index].step.tool == "type" and element and element.role == "textbox"
            if is_text_field and is_first_entry and not actions[index].trace.asks:
                return index
    return first_index


def _find_login_end(actions: Sequence[TracedAction], credential_index: int) -> int | None:
    """Return the index of the action that submits the credential, or the second factor that follows it."""
    for index in range(credential_index, min(credential_index + MAX_SUBMIT_ACTIONS, len(actions))):
        action = actions[index]
        if not action.trace.on or action.trace.asks:
            return None
        if index > credential_index and action.step.tool not in ("click", "press"):
            return _find_login_end(actions, index) if _is_credential(action) else None
        if _submits(action):
            code_index = (
                index + 1 + any(later.step.tool == "ask_user" for later in actions[index + 1 : index + 2])
            )
            has_code = code_index < len(actions) and _is_credential(actions[code_index])
            return (has_code and _find_login_end(actions, code_index)) or index
    return None


def _is_credential(action: TracedAction) -> bool:
    return action.is_one_time_code or (action.types_secret and not action.trace.card_entry)


def _submits(action: TracedAction) -> bool:
    if action.step.tool == "click":
        return bool(action.trace.on and action.trace.on.role not in ("checkbox", "switch"))
    is_automatic = action.trace.effect.gone or _has_navigated(action)  # on the last digit of a code
    return action.step.tool == "press" or bool(action.step.arguments.get("enter")) or is_automatic


def _mark_leading_actions(actions: Sequence[TracedAction], logged_in_screen: Snapshot | None) -> None:
    """Mark the clicks that lead to a login form and are absent once logged in, such as a sign-in link."""
    click_count = 0
    for action in reversed(actions):
        if action.is_optional:
            continue
        element = action.trace.on
        action.has_session_effect = not action.has_side_effect and not action.spec.sets_value
        if action.step.tool != "click" or action.has_side_effect or not element or any(element.columns):
            return
        if click_count == MAX_LEADING_CLICKS or _has_element(logged_in_screen, action):
            return
        action.is_optional, click_count = True, click_count + 1


def _has_element(screen: Snapshot | None, action: TracedAction) -> bool:
    element = action.trace.on
    return bool(
        screen
        and element
        and any((line.role, line.name) == (element.role, element.name) for line in screen.elements)
    )


def _has_navigated(action: TracedAction) -> bool:
    address = action.trace.effect.address
    return bool(address) and strip_url_query(address) != strip_url_query(action.trace.address)
