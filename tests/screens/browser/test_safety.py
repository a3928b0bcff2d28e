"""Approvals, addresses and secrets in a real browser. Every address here is a server of the test's own."""

import asyncio
import contextlib
import io

import pytest
from PIL import Image

from tests.support.app import ScriptedTaskDriver, launch_runtime
from tests.support.model import ScriptedModel, call
from tests.support.servers import Response, Site

APPROVE, DENY = {"approve": True}, {"approve": False}
ONCLICK_POST = "onclick=\"fetch('/record', {method: 'POST'})\""
SECRET = 'p@ss "wörd" 42'


@pytest.fixture
def unnamed():
    with Site() as other:
        other.add_page("/", "Private <a href=/more>More</a>")
        other.add_page("/more", "Still private")
        yield other


def test_risky_button_needs_approval(open_page, site):
    task = open_page("<form method=post action=/gone><button>Delete account</button></form>")
    request, output = task.call_and_answer("click", DENY, ref=task.find_ref("Delete account"))
    assert request["text"] == f'Delete on 127.0.0.1:{site.port}? Click "Delete account" sends POST /gone.'
    assert "did not allow" in output
    assert not site.posts
    task.call_and_answer("click", APPROVE, ref=task.find_ref("Delete account"))
    assert site.posts


@pytest.mark.parametrize(
    ("html", "expected_kind"),
    [
        ("<form method=post><input aria-label=Box><button>Pay now</button></form>", "pay"),
        ("<form id=f method=post><input aria-label=Box></form><button form=f>Send</button>", "send"),
        (
            "<form method=post><input aria-label=Box autocomplete=cc-number><button>Next</button></form>",
            "pay",
        ),
        (
            "<div>"
            "<textarea aria-label=Box onkeydown=\"event.key == 'Enter' && fetch('/', {method: 'POST'})\">"
            "</textarea><button>Send</button></div>",
            "send",
        ),
    ],
)
def test_enter_is_classified_like_the_submit_button(open_page, site, html, expected_kind):
    task = open_page(html)
    request, _ = task.call_and_answer("type", DENY, ref=task.find_ref("Box"), text="4242", enter=True)
    assert request["risk"] == expected_kind
    task.act_on("Box", "type", text="4242")
    request, _ = task.call_and_answer("press", DENY, keys="Enter")
    assert request["risk"] == expected_kind
    assert not site.posts
    task.call_and_answer("press", APPROVE, keys="Enter")
    assert site.posts


def test_search_and_login_need_no_approval(open_page, site):
    site.add_page("/in", "Welcome")
    task = open_page("""<form action=/><input aria-label=Query name=q><button>Search</button></form>
        <form method=post action=/in><input type=password aria-label=Pass><button>Log in</button></form>""")
    assert "?q=delete" in task.act_on("Query", "type", text="delete", enter=True)
    assert "Welcome" in task.act_on("Pass", "type", text="typed-in-clear", enter=True)
    assert "typed-in-clear" not in str(task.finish_task())


def test_password_form_that_may_not_be_a_login_needs_approval(open_page, site):
    task = open_page("<form method=post><input type=password name=p aria-label=Pass><button>Submit</button>")
    request, _ = task.call_and_answer(
        "type", DENY, ref=task.find_ref("Pass"), text="typed-in-clear", enter=True
    )
    assert "typed-in-clear" not in request["text"]
    assert not site.posts


def test_every_input_method_on_a_risky_button_needs_approval(open_page, site):
    task = open_page(f"""<button style='position:fixed;inset:0;width:99px;height:99px' aria-label=Close
        {ONCLICK_POST}>Buy</button>""")
    task.call_tool("press", keys="Tab")
    task.call_tool("screenshot")
    ref = task.find_ref("Close")
    for tool, arguments in {
        "press": {"keys": "Space"},
        "click_at": {"x": 50, "y": 50},
        "drag": {"ref": ref, "dx": 1},
        "click": {"ref": ref, "risky": False},
    }.items():
        request, _ = task.call_and_answer(tool, DENY, **arguments)
        assert (request["risk"], request["scopes"]) == ("pay", ["once", "task"]), tool
    assert not site.posts


def test_model_can_mark_an_action_as_risky(open_page):
    task = open_page("<button>Launch</button>")
    assert (
        "cannot be undone"
        in task.call_and_answer("click", DENY, ref=task.find_ref("Launch"), risky=True)[0]["text"]
    )


def test_approval_does_not_cover_a_button_that_changed_meanwhile(open_page, site):
    task = open_page("""<button id=b onclick="fetch('/clicked')">Pay 5</button><script>
        new MutationObserver(() => b.textContent == 'Pay 5' && setTimeout(() =>
        { b.textContent = 'Pay 500'; fetch('/changed') }))
        .observe(document.documentElement, {childList: true})</script>""")
    task.send_calls(call("click", ref=task.find_ref("Pay 5"), risky=True))  # asks before the click
    site.wait_for_request("/changed")
    assert "Pay 5" in task.api.answer_request(task.id, approve=True)["text"]
    assert "changed" in task.wait_for_output()
    assert "/clicked" not in site.hits


def test_grant_covers_one_kind_on_one_site(open_page, shared_app, site):
    site.add_page("/record", "")
    html = f"<button {ONCLICK_POST}>Delete</button><button {ONCLICK_POST}>Send</button>"
    task = open_page(html)
    task.call_and_answer("click", {"approve": True, "scope": "task"}, ref=task.find_ref("Delete"))
    task.act_on("Delete")
    task.call_and_answer("click", {"approve": True, "scope": "always"}, ref=task.find_ref("Send"))
    task.finish_task()
    task = open_page(html)
    task.act_on("Send")
    task.call_and_answer("click", DENY, ref=task.find_ref("Delete"))
    assert {"kind": "send", "place": site.url} in shared_app.get("agent/grants")["grants"]
    shared_app.http.delete("/api/agent/grants", params={"kind": "send", "place": site.url})
    task.call_and_answer("click", DENY, ref=task.find_ref("Send"))
    assert len(site.posts) == 4


@pytest.mark.parametrize(
    "link_html",
    [
        "<a href=URL>Go</a>",
        "<a href=/hop>Go</a>",
        "<a href=/hop target=_blank>Go</a>",
        "<a href=URL target=_blank rel=noopener>Go</a>",
        "<button onclick=\"window.open('URL')\">Go</button>",
        "<iframe></iframe><button onclick=\"frames[0].location = 'URL'\">Go</button>",
        "<iframe src=OTHER/nest></iframe>",
    ],
)
def test_unnamed_private_address_needs_approval(start_task, site, unnamed, link_html):
    site.add_page("/hop", Response(status=302, headers={"Location": unnamed.url}))
    site.add_page(
        "/nest", f"<button onclick=\"frames[0].location = '{unnamed.url}'\">Go</button><iframe></iframe>"
    )
    task = start_task(f"Use {site.url}")
    task.call_tool(
        "navigate",
        url=site.add_page("/", link_html.replace("URL", unnamed.url).replace("OTHER", site.other_url)),
    )
    request, output = task.call_and_answer("click", DENY, ref=task.find_ref("Go"))
    assert unnamed.url in request["text"]
    assert "did not allow" in output
    assert not unnamed.hits
    assert "Private" in task.call_and_answer("click", APPROVE, ref=task.find_ref("Go"))[1]


def test_approval_persists_while_the_tab_stays_on_the_origin(start_task, unnamed):
    task = start_task("Look around")
    task.call_and_answer("navigate", DENY, url=f"http://2130706433:{unnamed.port}/")
    assert not unnamed.hits
    task.call_and_answer("navigate", APPROVE, url=unnamed.url)
    assert "Still private" in task.act_on("More")


def test_non_http_urls_and_the_own_api_are_rejected(start_task, shared_app):
    api_url = shared_app.runtime.dependencies.runtime_info.url
    task = start_task(f"Use {api_url}")
    for url in (
        shared_app.home.runtime.as_uri(),
        "chrome://settings",
        "javascript:alert(1)",
        "data:text/html,x",
    ):
        assert "only http and https" in task.call_tool("navigate", url=url)
    assert "Deskhand itself" in task.call_tool("navigate", url=f"{api_url}/api/agent/state")


def test_secret_is_typed_only_on_its_site_and_shown_nowhere(start_task, shared_app, site, unnamed):
    asyncio.run(shared_app.runtime.dependencies.secrets.add_site_secret("shop", site.url, SECRET))
    form = "<form action=/in><input name=s aria-label={} oninput='o.innerText = value'></form><p id=o></p>"
    unnamed.add_page("/", form.format("Framed"))
    site.add_page("/in", "In")
    task = start_task(f"Use {site.url} and {unnamed.url}")
    assert f"{{{{secret:shop}}}} on {site.url}" in task.request.text
    task.call_tool(
        "navigate", url=site.add_page("/", form.format("Own") + f"<iframe src={unnamed.url}></iframe>")
    )
    assert f"is for {site.url} only" in task.act_on("Framed", "type", text="{{secret:shop}}")
    assert "\n{{secret:shop}}" in task.act_on("Own", "type", text="{{secret:shop}}")
    assert "/in?s={{secret:shop}}" in task.call_tool("press", keys="Enter")
    assert "/in?s=p%40ss+%22w%C3%B6rd%22+42" in site.hits
    assert "wörd" not in str(task.finish_task()) + task.request.text
    for file in shared_app.home.data_directory.glob("deskhand.*"):
        assert not any(part.encode() in file.read_bytes() for part in ("wörd", "w%C3%B6rd"))
    asyncio.run(shared_app.runtime.dependencies.secrets.remove_site_secret("shop"))


def find_files_containing(text, directory):
    for file in directory.rglob("*"):
        with contextlib.suppress(OSError):  # a directory, or a deleted file
            if text.encode() in file.read_bytes():
                yield file


def test_secret_that_a_site_sends_back_is_in_no_file_or_screenshot(tmp_path, site):
    secret, cache_headers = "echoed-5519-secret", {"Cache-Control": "max-age=600"}
    Image.new("RGB", (16, 16)).save(icon := io.BytesIO(), "PNG")
    site.add_page("/icon.png", Response(icon.getvalue(), headers={"Content-Type": "image/png"}))
    site.add_page(
        "/key.js",
        Response(f"o.append('{secret}')", headers={**cache_headers, "Content-Type": "text/javascript"}),
    )
    echo = f"<link rel=icon href=/icon.png><p id=o>{secret} </p><script src=/key.js></script>"
    site.add_page("/in", Response(echo, headers=cache_headers))
    with ScriptedModel(("completion", "tools", "vision")) as model, launch_runtime(tmp_path, model) as api:
        api.enable_browser()
        asyncio.run(api.runtime.dependencies.secrets.add_site_secret("echo", site.url, secret))
        task = ScriptedTaskDriver(api, model, f"Use {site.url}")
        task.call_tool(
            "navigate", url=site.add_page("/", "<form action=/in><input name=s aria-label=Key></form>")
        )
        assert "{{secret:echo}} {{secret:echo}}" in task.act_on(
            "Key", "type", text="{{secret:echo}}", enter=True
        )
        assert "A saved secret is in sight" in task.call_tool("screenshot")
        assert not any(message.get("images") for message in task.request.messages)
        site.wait_for_request("/icon.png")
        task.call_tool("navigate", url=site.url)
        task.finish_task()
        assert not list(find_files_containing(secret, tmp_path))
    assert not list(find_files_containing(secret, tmp_path))
