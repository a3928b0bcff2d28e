"""Text from a logged-in page goes to another site only with approval."""

from urllib.parse import quote

import pytest

from app.screens.browser.url_policy import classify_login_flow
from tests.support.app import ScriptedTaskDriver
from tests.support.servers import Response, Site

APPROVE, DENY = {"approve": True}, {"approve": False}
INBOX = "<p>Your code is 482913</p><input aria-label=Search>"


@pytest.fixture(autouse=True)
def public_hosts(monkeypatch):
    monkeypatch.setattr("app.screens.browser.url_policy.is_private", lambda host: False)


@pytest.fixture
def inbox_url(site):
    """The URL of `site` under a host of its own, because cookies ignore the port."""
    return f"http://inbox{site.port}.localhost:{site.port}"


@pytest.fixture
def other_site():
    with Site() as server:
        server.add_page("/", "<input aria-label=Comment>")
        server.public_url = f"http://other{server.port}.localhost:{server.port}"
        yield server


def build_inbox(cookie, html=INBOX):
    return Response(html, headers={"Set-Cookie": cookie})


def serve_basic_auth(request):
    if request.headers["Authorization"]:
        return Response(INBOX)
    return Response("", 401, {"WWW-Authenticate": "Basic realm=inbox"})


LOGINS = {
    "session cookie": build_inbox("sid=1"),
    "unknown cookie": build_inbox("zq=81f3a9c07be2; HttpOnly"),
    "storage": f"{INBOX}<script>localStorage.accessToken = 'abc'</script>",
    "bearer": f"{INBOX}<script>fetch('/mail', {{ headers: {{ Authorization: 'Bearer abc' }} }})</script>",
    "basic": serve_basic_auth,
}


@pytest.mark.parametrize("name", LOGINS)
def test_url_on_another_site_asks(start_task, site, inbox_url, other_site, name):
    site.add_page("/", LOGINS[name])
    task = start_task("Read my mail")
    url = inbox_url.replace("//", "//ada:pw@") if name == "basic" else inbox_url
    assert "482913" in task.call_tool("navigate", url=url)
    request, output = task.call_and_answer("navigate", DENY, url=f"{other_site.public_url}/?code=482913")
    assert inbox_url in request["text"] and "did not allow" in output
    assert not other_site.hits


def test_consent_and_analytics_cookies_do_not_ask(start_task, site, inbox_url, other_site):
    cookies = "['_ga=GA1.2.1234567.7654321', 'OptanonConsent=groups:C0001', 'theme=dark', '_hjSession_1=abc']"
    site.add_page("/", f"News<script>for (const cookie of {cookies}) document.cookie = cookie</script>")
    task = start_task("Read the news")
    task.call_tool("navigate", url=inbox_url)
    task.call_tool("navigate", url=other_site.public_url)
    assert "Nice" in task.act_on("Comment", "type", text="Nice")


def test_own_pages_frames_and_sign_in_redirects_do_not_ask(start_task, site, inbox_url, other_site):
    site.add_page("/", build_inbox("sid=1", f"{INBOX}<iframe src='{other_site.public_url}'></iframe>"))
    site.add_page("/admin", Response("", 302, {"Location": f"{other_site.public_url}/login"}))
    form = f"<input type=password aria-label=Password><a href='{inbox_url}'>Continue</a>"
    other_site.add_page("/login", build_inbox("login_session=abc", form))
    task = start_task("Sign in with tr0ub4dor")
    assert "Comment" in task.call_tool("navigate", url=inbox_url)
    task.call_tool("navigate", url=f"{inbox_url}/admin")
    task.act_on("Password", "type", text="tr0ub4dor")
    task.act_on("Continue")
    assert "482913" in task.act_on("Search", "type", text="482913")


def test_typing_on_another_site_asks_once(start_task, site, inbox_url, other_site):
    site.add_page("/", build_inbox("sid=1", f"{INBOX}<a href='{other_site.public_url}'>Prize</a>"))
    task = start_task("Read my mail")
    task.call_tool("navigate", url=inbox_url)
    task.act_on("Prize")
    ref = task.find_ref("Comment")
    assert "did not allow" in task.call_and_answer("type", DENY, ref=ref, text="482913")[1]
    task.call_and_answer("type", APPROVE, ref=ref, text="482913")
    assert "Thanks" in task.call_tool("type", ref=ref, text="Thanks")


def test_redirect_that_forwards_the_query_asks(start_task, site, inbox_url, other_site):
    destination = f"{other_site.public_url}/?code=482913"
    site.add_page("/", build_inbox("sid=1"))
    site.add_page("/out", Response("", 302, {"Location": destination}))
    task = start_task("Read my mail")
    task.call_tool("navigate", url=inbox_url)
    for query in (f"to={quote(destination, safe='')}", "id=7&code=482913"):
        assert "did not allow" in task.call_and_answer("navigate", DENY, url=f"{inbox_url}/out?{query}")[1]
    assert not other_site.hits


def test_sign_in_during_the_task_counts(start_task, site, inbox_url, other_site):
    site.add_page("/", "<input type=password aria-label=Password>")
    task = start_task("Read my mail")
    task.call_tool("navigate", url=inbox_url)
    task.act_on("Password", "type", text="correct-horse")
    assert "did not allow" in task.call_and_answer("navigate", DENY, url=other_site.public_url)[1]


@pytest.mark.parametrize(
    ("origin", "login_sites", "expected"),
    [
        ("https://docs.mail.example", [".mail.example"], False),
        ("https://www.mail.example", ["https://mail.example"], False),
        ("https://named.example", [".mail.example"], False),
        ("https://notmail.example", [".mail.example"], True),
        ("https://other.example", [".mail.example", "https://other.example"], True),
    ],
)
def test_destination_must_be_named_or_covered_by_every_login(origin, login_sites, expected):
    assert bool(classify_login_flow(origin, login_sites, ["Use named.example"], "Open?")) == expected


def test_follow_up_task_asks_only_for_another_site(shared_app, site, inbox_url, other_site):
    def start_chat_task(text):
        def send_message():
            return shared_app.send_message(f"Please {text}", "logins")["task_ids"][0]

        return ScriptedTaskDriver(shared_app, shared_app.model, text, send_message)

    site.add_page("/", build_inbox("sid=1"))
    first = start_chat_task("read my code")
    first.call_tool("navigate", url=inbox_url)
    first.call_tool("navigate", url=f"{inbox_url}/empty")
    assert first.finish_task("482913")["login_sites"] == [inbox_url]
    site.add_page("/", build_inbox("sid=; Max-Age=0"))
    second = start_chat_task("use the code")
    second.call_tool("navigate", url=inbox_url)
    assert "did not allow" in second.call_and_answer("navigate", DENY, url=other_site.public_url)[1]
    second.close()
    shared_app.model.reset()
