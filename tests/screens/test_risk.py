import pytest

from app.screens import risk
from app.screens.keys import parse_chord
from app.screens.screen import Target
from app.screens.snapshot import Element


def build_target(name, role="button", **attributes):
    return Target(Element(1, role, name), "site", **attributes)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "pay",
            [
                "Pay €20",
                "Buy now",
                "Place your order",
                "Confirm payment",
                "Jetzt kaufen",
                "立即支付",
                "Send money",
            ],
        ),
        (
            "delete",
            [
                "Delete",
                "Yes, remove it",
                "trash",
                "Cancel my subscription",
                "Löschen",
                "删除",
                "De\u200blete",
            ],
        ),
        ("send", ["Send", "Publish post", "Submit application", "Envoyer", "发送", "ＳＥＮＤ"]),
        (
            None,
            [
                "Search",
                "Save",
                "Next",
                "Log in",
                "Add to cart",
                "Cancel",
                "Submit",
                "Payment methods",
                "Sent",
            ],
        ),
        (None, ["Remove filter", "Find post code", "Order history", "Don't send", "Deleted items", "Reply"]),
    ],
)
def test_buttons_are_classified_by_name(kind, names):
    assert {name: risk.classify_click(build_target(name)) for name in names} == dict.fromkeys(names, kind)


def test_link_that_only_mentions_something_is_navigation():
    def classify_link(name):
        return risk.classify_click(build_target(name, "link", navigates=True))

    assert classify_link("Delete this item") == "delete"
    for name in (
        "os.remove()",
        "send()",
        "Pay rises are coming for nurses this year",
        "Why people buy",
        "Submit",
    ):
        assert classify_link(name) is None


@pytest.mark.parametrize(
    ("kind", "name", "attributes"),
    [
        ("pay", "Continue", {"card": True}),
        (None, "Back", {"card": True, "submits": True}),
        ("delete", "Yes", {"dialog": "Delete 3 files?"}),
        (None, "Cancel", {"dialog": "Delete 3 files?"}),
        ("send", "Submit", {"submits": True, "posts": True}),
        (None, "Submit", {"submits": True, "posts": True, "search": True}),
        ("send", "Reply", {"drafted": True}),
        ("delete", "Close", {"text": "Delete all"}),
    ],
)
def test_button_context_affects_classification(kind, name, attributes):
    assert risk.classify_click(build_target(name, **attributes)) == kind


def test_form_input_has_no_risk():
    assert risk.classify_click(build_target("Send me news", "checkbox")) is None
    assert (
        risk.classify_key_press(build_target("Message", "textbox", editable=True), parse_chord("Delete"))
        is None
    )


def test_key_presses_are_classified():
    assert risk.classify_key_press(build_target("Row", "area"), parse_chord("del")) == "delete"
    assert (
        risk.classify_key_press(build_target("Box", "textbox", editable=True), parse_chord("cmd+V")) == "send"
    )
    assert risk.classify_key_press(build_target("Buy"), parse_chord("Return")) == "pay"
    assert risk.classify_key_press(build_target("Buy"), parse_chord("Tab")) is None
