"""Classification of paused requests, with the request structures that real applications send."""

import pytest

from app.screens.browser.write_policy import Interaction, classify_write, is_read
from app.screens.browser.write_report import format_question
from app.screens.browser.write_request import PausedRequest
from app.screens.screen import Target
from app.screens.snapshot import Element

SITE = "https://app.example"
TYPED_TEXT = "toner"
RAILS_FORM = "authenticity_token=abc&ticket[subject]=toner&ticket[queue_id]=2"


def build_interaction(role, name, **properties):
    return Interaction(f"Use {name}", Target(Element(1, role, name), SITE, **properties))


SELECT = build_interaction("combobox", "Queue")
CHECKBOX = build_interaction("checkbox", "Enabled")
TEXTBOX = build_interaction("textbox", "Title", editable=True)
SAVE = build_interaction("button", "Save")
VERIFY = build_interaction("button", "Verify")
PREVIEW = build_interaction("link", "Preview")
ICON = build_interaction("button", "")

# Each case is (path, POST body, interaction, expected kind). None stands for a read.
CASES = {
    "refresh of a new form": ("/tickets/new.js", RAILS_FORM, SELECT, None),
    "refresh of an edit form": ("/tickets/7/edit.js", f"_method=patch&{RAILS_FORM}", SELECT, None),
    "refresh after a text field": ("/tickets/new.js", RAILS_FORM, TEXTBOX, None),
    "form action from a button": ("/tickets/new.js", RAILS_FORM, ICON, "change"),
    "form action outside Rails": ("/tickets/7/edit.js", "queue=2", SELECT, "change"),
    "form that posts to its own URL": ("/tickets/new", RAILS_FORM, SELECT, "change"),
    "selection that saves": ("/tickets/7.js", f"_method=patch&{RAILS_FORM}", SELECT, "change"),
    "preview": ("/tickets/preview", "text=toner", PREVIEW, None),
    "preview of text that resembles SQL": ("/tickets/preview", "text=drop+off+toner", PREVIEW, None),
    "SQL statement": ("/query", '{"sql": "drop table tickets"}', ICON, "change"),
    "override to PUT of a record named preview": ("/wiki/preview", "_method=put&text=toner", ICON, "change"),
    "override to DELETE of an access record": ("/memberships/3", "_method=delete", ICON, "delete"),
    "editing session ping": ("/editing-sessions/ping/cms/page/4/1/", "is_editing=1", TEXTBOX, None),
    "editing session release": ("/editing-sessions/release/3/", "", SAVE, None),
    "session ping with typed text": ("/sessions/ping/page/4", "title=toner", TEXTBOX, "change"),
    "record named ping": ("/maria/ping/action/star", "", ICON, "change"),
    "second factor at sign-in": ("/user/two_factor", "passcode=123456", VERIFY, None),
    "second factor enrolment": ("/user/security/two_factor", "passcode=123456", VERIFY, "access"),
    "telemetry": ("/api/analytics", "event=click", CHECKBOX, None),
    "telemetry setting": ("/settings/analytics", "enabled=1", CHECKBOX, "change"),
    "search": ("/api/search", "text=toner", TEXTBOX, None),
    "search setting": ("/preferences/search", "history=0", CHECKBOX, "change"),
    "page of a list": ("/rows", "start=0&length=50", SELECT, None),
    "record with a length": ("/rows", "start=0&length=50&name=Pipe", SELECT, "change"),
    "warning in the dialog": (
        "/jobs",
        "",
        build_interaction("button", "Run", dialog="It cannot be undone"),
        "delete",
    ),
    "charge without a price": (
        "/jobs",
        "",
        build_interaction("button", "Run", dialog="Fully charged"),
        "change",
    ),
    "role field": ("/users/5", "_method=patch&user[admin]=1", SAVE, "access"),
    "collaborator": ("/repository/settings/collaboration", "collaborator=tom", ICON, "access"),
}


@pytest.mark.parametrize(("path", "body", "interaction", "expected_kind"), CASES.values(), ids=CASES)
def test_post_is_classified_by_structure(path, body, interaction, expected_kind):
    request = PausedRequest("POST", SITE + path, body)
    is_write = not is_read(request, interaction, [TYPED_TEXT])
    assert (classify_write(request, interaction, has_typed=True) if is_write else None) == expected_kind


@pytest.mark.parametrize("has_password_field", [False, True])
def test_access_question_starts_with_the_role_and_omits_passwords(has_password_field):
    profile = "&".join(f"user[field{index}]=text" for index in range(8))
    passwords = "user[password]=hunter2&user[newPassword]=hunter2&user[password_confirmation]=hunter2"
    request = PausedRequest("POST", f"{SITE}/users/5", f"{profile}&{passwords}&user[admin]=0&user[admin]=1")
    interaction = build_interaction("button", "Save", login=has_password_field)
    question = format_question("access", SITE, [request], interaction, [])
    assert question.startswith("Change access on app.example: admin 1")
    assert "hunter2" not in question and "admin 0" not in question


@pytest.mark.parametrize(
    ("body", "expected"), [("text=toner", True), ("text=ton", True), ("note=Hello", False)]
)
def test_searchbox_does_not_explain_the_autosave_of_another_field(body, expected):
    target = Target(Element(1, "searchbox", "Search"), SITE, editable=True)
    interaction = Interaction("Typing", target, text=TYPED_TEXT)
    request = PausedRequest("POST", f"{SITE}/records", body)
    assert is_read(request, interaction, ["Hello", TYPED_TEXT]) is expected
