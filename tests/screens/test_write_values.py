"""Finding a value in a request, reading a response, and matching an option."""

import json

import pytest

from app.loop.tool import ToolError
from app.screens.browser.write_report import is_expired_session, parse_response
from app.screens.browser.write_request import PausedRequest
from app.screens.browser.write_values import compute_record_digest, contains_value
from app.screens.dropdown import match_option

DRAFT = json.dumps({"blocks": [{"text": "Dear Ana,", "type": "unstyled"}, {"text": "call me"}]})


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("  Zoë O'Neil ", "zoe-o-neil"),
        ("In progress", "IN_PROGRESS"),
        ("1,200.50", "1200.5"),
        ("1.200,50 €", "120050"),
        ("900", "900.00"),
        ("15%", "0.15"),
        ("03/05/2027", "2027-03-05"),
        ("5 March 2027", "2027-03-05T12:00:00.000Z"),
        ("2027-03-05", "05.03.27"),
        ("2027-03-05", "1804248000"),
        ("2:30 PM", "14:30:00"),
        ("(202) 555-0199", "+12025550199"),
        ("DE89 3704 0044", "DE8937040044"),
        ("R&D <urgent>", "<p>R&amp;D &lt;urgent&gt;</p>"),
        ("1. Call\n2. Write", "<ol><li>Call</li><li>Write</li></ol>"),
        ("Dear Ana,\ncall me", DRAFT),
        ("東京", "東京の支店"),
        ("👍", "ok 👍"),
        ("word " * 1000, "word " * 700),
    ],
)
def test_reformatted_value_is_found(value, text):
    assert contains_value(text, value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("Ana", "Diana"),
        ("Active", "Inactive"),
        ("900", "1900"),
        ("900", "900.5"),
        ("900", "-900"),
        ("12345", "1234.5"),
        ("2027-03-05", "2027-03-15"),
        ("2:30 PM", "02:30"),
        ("Dear Ana,\nwrite to me", DRAFT),
        ("Initech", ""),
    ],
)
def test_other_value_is_not_found(value, text):
    assert not contains_value(text, value)


def test_record_digest_ignores_entered_values_tokens_and_times():
    def compute_digest(path, body, limit):
        request = PausedRequest("POST", f"https://crm.example{path}", f"{body}&limit={limit}")
        return compute_record_digest(request, {limit})

    digest = compute_digest("/save", "account=17&csrf_token=a1&lock_version=3&at=1804248000", "5000")
    assert digest == compute_digest("/save", "account=17&csrf_token=b2&lock_version=4&at=1804248099", "900")
    assert digest != compute_digest("/save", "account=23&csrf_token=b2&lock_version=3&at=1804248000", "5000")
    assert compute_digest("/customers/17", "a=b", "1") != compute_digest("/customers/23", "a=b", "1")
    assert not compute_digest("/save", "action=save", "900")


@pytest.mark.parametrize(
    ("status", "payload", "outcome"),
    [
        (200, {"id": 1, "status": "failed", "errors": []}, "accepted"),
        (200, {"data": {"addTag": {"userErrors": [], "tag": {"id": 1}}}}, "accepted"),
        (200, {"data": {"id": 1, "error": "Paper jam"}}, "accepted"),
        (200, [], "accepted"),
        (200, {"status": "error", "message": "Name is taken"}, "rejected"),
        (200, {"success": False}, "rejected"),
        (200, {"errors": [{"message": "Name is taken"}], "data": None}, "rejected"),
        (200, {"data": {"addTag": {"ok": False}}}, "rejected"),
        (409, {}, "rejected"),
        (200, {"errors": [{"message": "No owner"}], "data": {"addTag": {"id": 1}}}, "unknown"),
        (200, [{"data": {"addTag": {"id": 1}}}, {"errors": [{"message": "Name is taken"}]}], "unknown"),
        (502, {}, "unknown"),
    ],
)
def test_response_is_classified(status, payload, outcome):
    assert parse_response(status, json.dumps(payload))[0] == outcome


@pytest.mark.parametrize(
    ("path", "body", "location", "is_expired"),
    [
        ("/issues/3", "subject=a", "/login?back_url=%2Fissues%2F3", True),
        ("/issues/3", "subject=a", "https://id.example/users/sign_in", True),
        ("/issues/3", "subject=a", "/issues/3", False),
        ("/sessions", "title=a", "/sessions/4", False),
        ("/logout", "", "/login", False),
        ("/account", "new_password=a", "/login", False),
    ],
)
def test_redirect_to_a_sign_in_page_is_an_expired_session(path, body, location, is_expired):
    assert (
        is_expired_session(PausedRequest("POST", f"https://crm.example{path}", body), location) is is_expired
    )


@pytest.mark.parametrize(
    ("name", "options", "index"),
    [
        ("ana", ["Diana Test", "Ana Test"], 1),
        ("Ana", ["Ana Maria", "Ana"], 1),
        ("Bruno", ["Ana (#3)", "Bruno (#12)"], 1),
        ("5", ["2.5 kg", "15 kg", "5 kg"], 2),
        ("Ana", ["Diana Test"], None),
        ("Ana", ["Ana Maria", "Ana Silva"], None),
        ("Ana", ['Create "Ana"'], None),
        ("Active", ["Inactive", "Non-active"], None),
        ("5", ["-5", "5.5", "1,5"], None),
        ("C", ["C++", "C#"], None),
        ("京都", ["東京都"], None),
        ("", ["Only"], None),
    ],
)
def test_option_matches_whole_or_once_on_word_boundaries(name, options, index):
    if index is not None:
        assert match_option(name, options) == index
    else:
        with pytest.raises(ToolError):
            match_option(name, options)
