"""Identifies a dialog by text that does not depend on its fields, lists or file names."""

import re

from app.protocol.limits import truncate_text
from app.screens.desktop.snapshot import DesktopSnapshot

MAX_IDENTITY_CHARS = 200
_QUOTATION = re.compile(r"""["“„«]\s?[^"“”»]*["“”»]|(?<!\w)['‘][^'’]*['’](?!\w)""")
_ALERT_ROLES = ("button", "checkbox", "link")
_TIP_TITLE = re.compile(r"tip of the day|tipp des tages|astuce du jour|[^.]+: \d+/\d{3}", re.I)  # "…: 1/225"


def get_dialog_identity(snapshot: DesktopSnapshot) -> str | None:
    """Return a dialog's title, with the message if it is an alert. Return None for any other window."""
    if not snapshot.is_dialog:
        return None
    text = snapshot.dialog_text if _is_alert(snapshot) else snapshot.window_title
    return truncate_text(" ".join(_QUOTATION.sub("…", text).split()), MAX_IDENTITY_CHARS)


def is_tip_dialog(snapshot: DesktopSnapshot) -> bool:
    """A tip of the day has no input field, and has a checkbox that turns it off."""
    return (
        snapshot.is_dialog
        and _is_alert(snapshot)
        and any(element.role == "checkbox" for element in snapshot.elements)
        and bool(_TIP_TITLE.fullmatch(snapshot.window_title))
    )


def find_tip_window(snapshot: DesktopSnapshot) -> int | None:
    """Return the number of the front program's tip if it has no focus. It may still cover the document."""
    tips = (
        window.number
        for window in snapshot.windows[1:]
        if window.program == snapshot.windows[0].program and _TIP_TITLE.fullmatch(window.title)
    )
    return next(tips, None)


def _is_alert(snapshot: DesktopSnapshot) -> bool:
    return all(element.role in _ALERT_ROLES or "readonly" in element.states for element in snapshot.elements)
