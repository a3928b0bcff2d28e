"""URL classification as a pure function. These tests open no connection."""

import pytest

from app.loop.tool import ToolError
from app.screens.browser.url_policy import classify_url, normalize_url


def get_risk_kind(url, user_text="", resolved=(), read=False):
    risk = classify_url(url, resolved, [user_text], read_local_data=read, own_ports={48915})
    return risk and risk.kind


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "localhost", "a.localhost", "[::1]", "[::ffff:7f00:1]", "10.1.2.3", "172.16.0.1",
     "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "[fd00::1]", "router", "nas.local", "localhost."],
)  # fmt: skip
def test_private_addresses_need_approval(host):
    assert get_risk_kind(f"http://{host}/") == "address"


def test_public_hostname_is_classified_by_its_resolved_addresses():
    assert get_risk_kind("https://example.com/", resolved=["93.184.215.14"]) is None
    assert get_risk_kind("https://example.com/", resolved=["93.184.215.14", "10.0.0.1"]) == "address"


@pytest.mark.parametrize(
    ("user_text", "url", "is_named"),
    [
        ("Open http://127.0.0.1:8000/a.", "http://127.0.0.1:8000/b", True),
        ("see localhost:8000, please", "http://127.0.0.1:8000/", True),
        ("打开192.168.1.1的页面", "https://192.168.1.1/", True),
        ("(http://[::1]:81)", "http://[::1]:81/", True),
        ("NAS.local", "http://nas.local/", True),
        ("Open 127.0.0.1:8000", "http://127.0.0.1:800/", False),
        ("Open 192.168.1.10", "http://192.168.1.1/", False),
        ("Open localhost", "http://localhost:631/", False),
        ("Buy a router", "http://router/", False),
        ("Mail me@nas.local", "http://nas.local/", False),
        ("Open nas.local", "http://nas.local@10.0.0.1/", False),
    ],
)
def test_host_named_by_the_user_needs_no_approval(user_text, url, is_named):
    assert get_risk_kind(url, user_text) == (None if is_named else "address")


def test_unnamed_sites_need_approval_after_reading_local_data():
    assert get_risk_kind("https://www.example.com/", "use example.com", read=True) is None
    assert get_risk_kind("https://example.com.evil.example/", "use example.com", read=True) == "site"


def test_deskhand_itself_is_refused_even_when_named():
    with pytest.raises(ToolError, match="Deskhand itself"):
        get_risk_kind("http://alias.example:48915/", "http://alias.example:48915", resolved=["127.0.0.1"])


def test_normalize_url_adds_a_scheme_and_rejects_invalid_urls():
    assert normalize_url(" example.com/a:b ") == "https://example.com/a:b"
    assert normalize_url("localhost:8000/x") == "http://localhost:8000/x"
    for invalid_url in (
        "file:///etc/passwd",
        "view-source:http://a.example",
        "about:blank",
        "http://",
        "http://a:b",
    ):
        with pytest.raises(ToolError):
            normalize_url(invalid_url)
