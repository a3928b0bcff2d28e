"""Standing approvals that are granted in advance over HTTP."""

import pytest

from tests.support.app import launch_runtime


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with launch_runtime(tmp_path_factory.mktemp("home")) as api:
        yield api


@pytest.mark.parametrize(
    ("typed_site", "expected_origin"),
    [
        ("crm.example.com", "https://crm.example.com"),
        (" CRM.Example.com/customers ", "https://crm.example.com"),
        ("HTTPS://kim@CRM.example.com:443/customers/7?tab=a#b", "https://crm.example.com"),
        ("http://crm.example.com", "http://crm.example.com"),
        ("crm.example.com:8443", "https://crm.example.com:8443"),
        ("localhost:3000", "http://localhost:3000"),
        ("[::1]:3000", "http://[::1]:3000"),
        ("bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_site_is_normalized_when_granted_and_revoked(app, typed_site, expected_origin):
    for _ in range(2):
        reply = app.post("agent/grants", kind="change", place=typed_site)
        assert reply == {"grants": [{"kind": "change", "place": expected_origin}]}
    response = app.http.delete("/api/agent/grants", params={"kind": "change", "place": typed_site})
    assert response.json() == {"grants": []}


@pytest.mark.parametrize(
    ("kind", "site", "expected_error"),
    [
        ("pay", "crm.example.com", "no standing approval"),
        ("terminal", "crm.example.com", "no standing approval"),
        ("tool", "crm.example.com", "cannot be granted for a site"),
        ("everything", "crm.example.com", "kind"),
        *(
            ("change", site, "is not a site")
            for site in ("", "*", "*.example.com", "my crm", "a..b", "file:///tmp", "example.com:99999")
        ),
    ],
)
def test_invalid_grant_is_refused(app, kind, site, expected_error):
    assert expected_error in app.post_expecting_error("agent/grants", 400, kind=kind, place=site)
    assert app.get("agent/grants") == {"grants": []}
