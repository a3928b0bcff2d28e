"""Compares a snapshot with a step's DocumentCheck. Each `require_` function raises DocumentMismatchError."""

import os.path

from app.protocol.limits import truncate_text
from app.routines.desktop.errors import DocumentMismatchError
from app.routines.schema import RoutineStep
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.dialogs import get_dialog_identity
from app.screens.desktop.tracing.text import (
    MAX_CONTEXT_CHARS,
    compute_digest,
    contains_text,
    normalize_typed_text,
)
from app.screens.document_locator import DocumentCheck
from app.screens.matching import templates
from app.screens.snapshot import Element, quote_text
from app.system.filesystem import expand_path

MAX_QUOTED_CHARS = 400


def render_path(pattern: str, values: templates.Values) -> str:
    path = templates.render_template(pattern, values)
    return path and str(expand_path(path))


def is_same_path(first: str, second: str) -> bool:
    if first == second or not (first and second):
        return first == second
    return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def describe_dialog(snapshot: DesktopSnapshot) -> str:
    return f"An unexpected dialog is open: {_quote_excerpt(snapshot.dialog_text)}."


def is_expected_dialog(snapshot: DesktopSnapshot, check: DocumentCheck, values: templates.Values) -> bool:
    identity = get_dialog_identity(snapshot)
    return (
        identity is not None
        and check.dialog is not None
        and templates.matches_template(check.dialog, identity, values)
    )


def is_own_dialog(snapshot: DesktopSnapshot, step: RoutineStep, values: templates.Values) -> bool:
    if step.document:
        return is_expected_dialog(snapshot, step.document, values)
    title = step.on.section if step.on and step.on.area == "dialog" else None
    return title is not None and templates.matches_template(title, snapshot.window_title, values)


def require_document(snapshot: DesktopSnapshot, path: str) -> None:
    if is_same_path(snapshot.document, path):
        return
    expected = f"The document should be {quote_text(path)}" if path else "The document should be a new one"
    found = quote_text(snapshot.document or snapshot.window_title) if snapshot.windows else "no window"
    raise DocumentMismatchError(f"{expected}, but {found} is in front.")


def require_precondition(snapshot: DesktopSnapshot, check: DocumentCheck, values: templates.Values) -> None:
    if snapshot.is_dialog and not is_expected_dialog(snapshot, check, values):
        raise DocumentMismatchError(describe_dialog(snapshot))
    if check.dialog is not None and not snapshot.is_dialog:
        dialog = templates.render_template(check.dialog, values)
        raise DocumentMismatchError(f"The dialog {_quote_excerpt(dialog)} should be open, and is not.")
    # Some dialogs do not say which window they belong to.
    if check.path is not None and (snapshot.document or not snapshot.is_dialog):
        require_document(snapshot, render_path(check.path, values))
    if check.title and not templates.matches_template(check.title, snapshot.window_title, values):
        title = _quote_excerpt(templates.render_template(check.title, values))
        raise DocumentMismatchError(
            f"The window should be {title}, but is {quote_text(snapshot.window_title)}."
        )
    text = snapshot.text or ""
    if check.empty and text:
        raise DocumentMismatchError(
            f"The document was empty when the routine was recorded, but holds {_quote_excerpt(text)}."
        )
    if check.digest and check.digest != compute_digest(text):
        raise DocumentMismatchError(
            "This step replaces the whole text, which has changed since the routine was recorded."
        )
    for pattern in check.contains:
        if not contains_text(text, expected := templates.render_template(pattern, values)):
            raise DocumentMismatchError(
                f"The document should contain {_quote_excerpt(expected)}, and does not."
            )


def require_typed_text(
    snapshot: DesktopSnapshot,
    previous_text: str,
    typed_text: str,
    check: DocumentCheck,
    values: templates.Values,
) -> None:
    """Read back `typed_text`, and check that it is at the position that `check` describes."""
    text, typed = normalize_typed_text(snapshot.text or ""), normalize_typed_text(typed_text)
    if check.cursor:
        is_present = text.startswith(typed) if check.cursor == "start" else text.endswith(typed)
    else:
        is_present = typed in text
    if not is_present or (snapshot.text == previous_text != typed_text):
        raise DocumentMismatchError(
            f"The document should now contain {_quote_excerpt(typed_text)}, and does not."
        )
    if check.after and typed:
        pattern = "{*}" + check.after + "{*}"
        preceding_texts = (
            part.rstrip().rpartition("\n")[2] for part in (snapshot.text or "").split(typed_text.strip())[:-1]
        )
        if typed_text.strip() in (snapshot.text or "") and not any(
            templates.matches_template(pattern, line, values) for line in preceding_texts
        ):
            expected = _quote_excerpt(templates.render_template(check.after, values))
            raise DocumentMismatchError(f"The typed text should follow {expected}, and does not.")


def find_text_element(snapshot: DesktopSnapshot, paragraph: str | None, values: templates.Values) -> Element:
    """Return the paragraph that begins with `paragraph`, or the last visible part of the document's text."""
    elements = [element for element in snapshot.elements if element.key in snapshot.body_keys]
    if paragraph is None:
        if not elements:
            raise DocumentMismatchError("The front window shows no text of a document.")
        return elements[-1]
    matches = [
        element
        for element in elements
        if templates.matches_template(paragraph, (element.value or "")[:MAX_CONTEXT_CHARS], values)
    ]
    if len(matches) != 1:
        beginning = _quote_excerpt(templates.render_template(paragraph, values))
        raise DocumentMismatchError(
            f"{len(matches)} visible paragraphs begin with {beginning}; 1 is expected."
        )
    return matches[0]


def _quote_excerpt(text: str) -> str:
    return quote_text(truncate_text(" ".join(text.split()), MAX_QUOTED_CHARS))
