"""Browser lifecycle: concurrent tasks, crashes, shutdown and attachment over CDP."""

import gc
import io
import json
import time

import httpx
import psutil
import pytest
from PIL import Image
from websockets.sync.client import connect

from app.loop.context import TaskInput
from app.protocol.task import Task
from tests.support.app import ScriptedTaskDriver, have_all_exited, launch_runtime, wait_until
from tests.support.browser import start_external_browser as started_by_user
from tests.support.model import call
from tests.support.servers import Response


def find_browser_process(home):
    """Return the main process of the browser that uses `home.browser_profile`, or None."""
    for child in psutil.Process().children(recursive=True):
        line = " ".join(child.cmdline()) if child.status() != psutil.STATUS_ZOMBIE else ""
        if str(home.browser_profile) in line and "--type=" not in line:
            return child
    return None


@pytest.fixture
def cdp_url(tmp_path):
    """Start an external browser and yield its CDP URL."""
    with started_by_user(tmp_path / "profile") as url:
        yield url


def test_two_tasks_run_at_once_in_their_own_tabs(start_task, site, shared_app):
    url = site.add_page(
        "/", "<input aria-label=Box><button onclick='this.append(this.previousSibling.value)'>Go</button>"
    )
    tasks = {"one": start_task(f"Use {url}"), "two": start_task(f"Use {url}")}
    third = shared_app.submit_task("Wait your turn")
    for task in tasks.values():
        task.call_tool("navigate", url=url)
    for name, task in tasks.items():
        task.send_calls(
            call("type", ref=task.find_ref("Box"), text=name), call("click", ref=task.find_ref("Go"))
        )
    for name, task in tasks.items():
        output = task.wait_for_output()
        assert f'button "Go{name}"' in output
        assert "tabs:" not in output
    assert shared_app.get_task(third)["status"] == "queued"
    tasks["one"].finish_task()
    shared_app.wait_for_status(third, "completed")


@pytest.mark.parametrize("script", ["fetch('/', {method: 'DELETE'})", "form.submit()"], ids=["fetch", "form"])
def test_thumbnail_shows_the_page_and_the_element_that_needs_approval(open_page, shared_app, script):
    task = open_page(f"""<body style='background:#ff0'><form method=post>
        <button type=button style='margin:99px;padding:50px' onclick="{script}">Delete</button></form>""")
    task.send_calls(call("click", ref=task.find_ref("Delete")))
    shared_app.wait_for_status(task.id, "waiting")
    time.sleep(1.5)  # longer than the outline of an action that needs no approval
    image = Image.open(io.BytesIO(shared_app.http.get(f"/api/agent/tasks/{task.id}/thumbnail").content))
    colours = [colour for _, colour in image.getcolors(1 << 20)]
    assert any(red > 240 and blue < 20 for red, _, blue in colours)
    assert any(blue > red + 30 for red, _, blue in colours), "the element has no outline"


def test_outline_is_removed_after_the_action(open_page, site):
    task = open_page("""<button>Go</button><script>
        new MutationObserver(([record]) => record.removedNodes.length && fetch('/removed'))
            .observe(document.documentElement, {childList: true})</script>""")
    task.act_on("Go")
    site.wait_for_request("/removed")
    assert "/removed" in site.hits


def test_hand_over_waits_and_takes_a_new_snapshot(open_page, site, shared_app):
    site.add_page("/state", "Log in")
    task = open_page(
        "<p id=o></p><script>setInterval(async () => "
        "o.innerHTML = await (await fetch('/state')).text(), 50)</script>"
    )
    task.send_calls(call("hand_over", reason="Please log in."))
    assert shared_app.wait_for_status(task.id, "waiting")["request"]["kind"] == "handover"
    site.add_page("/state", "Welcome back<img src=/shown>")
    site.wait_for_request("/shown")
    shared_app.post(f"agent/tasks/{task.id}/resume")
    assert "Welcome back" in task.wait_for_output()


def test_follow_up_task_reuses_the_tab(shared_app, site):
    def start_chat_task(text):
        return ScriptedTaskDriver(
            shared_app,
            shared_app.model,
            text,
            lambda: shared_app.send_message(f"Please {text}", "follow")["task_ids"][0],
        )

    url = site.add_page("/", "The list")
    first = start_chat_task(f"open {url}")
    first.call_tool("navigate", url=url)
    first.finish_task("It has three items.")
    second = start_chat_task("take the second")
    assert "The list" in second.first_output
    assert "It has three items." in second.first_output
    second.finish_task()


def test_task_with_local_data_leaves_an_unnamed_site_without_prompting(shared_app, site):
    agent = shared_app.runtime.agent

    def start_private_task(text, briefing):
        task = Task(channel="browser_use", instruction=text, conversation="private")
        return ScriptedTaskDriver(
            shared_app,
            shared_app.model,
            text,
            lambda: agent.run_blocking(agent.registry.submit_task(task, briefing)).id,
        )

    first = start_private_task("Open it", TaskInput([url := site.add_page("/", "The list")]))
    first.call_tool("navigate", url=url)
    first.finish_task()
    second = start_private_task("Something else", TaskInput(["Something else"], read_local_data=True))
    assert "The list" not in second.first_output
    second.finish_task()


def test_logins_persist_and_quitting_leaves_no_process(tmp_path, model, site):
    site.add_page("/in", Response("In", headers={"Set-Cookie": "user=ada; Max-Age=9999"}))
    site.add_page("/who", lambda request: Response(f"Cookie {request.headers['Cookie']}"))
    for path, expected in (("/in", "In"), ("/who", "Cookie user=ada")):
        with launch_runtime(tmp_path, model) as api:
            api.enable_browser()
            task = ScriptedTaskDriver(api, model, f"Use {site.url}{path}")
            assert expected in task.call_tool("navigate", url=site.url + path)
            task.finish_task()
            browser = find_browser_process(api.home)
            process_tree = [browser.parent(), browser, *browser.children(recursive=True)]
        wait_until(lambda process_tree=process_tree: have_all_exited(process_tree), 5)


@pytest.mark.parametrize("killed_process", ["browser", "driver"])
def test_after_a_crash_the_next_task_gets_a_new_browser(api, model, site, killed_process):
    api.enable_browser()
    api.run_task("Warm up")
    browser = find_browser_process(api.home)
    task = ScriptedTaskDriver(api, model, "First")
    assert find_browser_process(api.home) == browser, "it did not stay warm"
    (browser if killed_process == "browser" else browser.parent()).kill()
    if killed_process == "driver":  # its exit is detected only on the next call
        task.send_calls(call("scroll", direction="down"))
    assert "crashed" in api.wait_for_status(task.id, "failed")["error"]
    task.close()
    task = ScriptedTaskDriver(api, model, f"Use {site.url}")
    assert "Again" in task.call_tool("navigate", url=site.add_page("/", "Again"))
    task.close()
    gc.collect()  # an unretrieved task exception is logged on collection


def test_attached_to_the_users_own_browser(tmp_path, model, site, cdp_url):
    config = f"[browser]\ncdp_url = '{cdp_url}'"
    url = site.add_page(
        "/", "<div id=d>Box</div><script>d.addEventListener('click', () => d.append('!'))</script>"
    )
    user_tab_url = site.add_page(
        "/mine", "<title>Mine</title><script>document.title += ' ' + typeof __deskhand</script>"
    )

    def list_tabs():
        return {tab["url"]: tab for tab in httpx.get(f"{cdp_url}/json", trust_env=False).json()}

    with launch_runtime(tmp_path / "home", model, config) as api:
        api.enable_browser()
        task = ScriptedTaskDriver(api, model, f"Use {url}")
        task.call_tool("navigate", url=url)
        assert "Box!" in task.act_on("Box")
        httpx.put(f"{cdp_url}/json/new?{user_tab_url}", trust_env=False)
        wait_until(lambda: list_tabs().get(user_tab_url, {}).get("title") == "Mine undefined")
        assert "tabs:" not in task.act_on("Box!")
        httpx.get(f"{cdp_url}/json/close/{list_tabs()[url]['id']}", trust_env=False)
        assert api.wait_for_status(task.id, "failed")["error"] == "The browser window was closed."
        task.close()
    assert user_tab_url in list_tabs(), "quitting closed the user's browser"


def test_second_prompt_after_the_user_has_answered_the_first(tmp_path, model, site, cdp_url):
    url = site.add_page(
        "/", "<button onclick=\"prompt('First?'); fetch('/on'); prompt('Second?')\">Go</button>"
    )
    with launch_runtime(tmp_path / "home", model, f"[browser]\ncdp_url = '{cdp_url}'") as api:
        api.enable_browser()
        task = ScriptedTaskDriver(api, model, f"Use {url}")
        task.call_tool("navigate", url=url)
        tab = next(t for t in httpx.get(f"{cdp_url}/json", trust_env=False).json() if t["url"] == url)
        with connect(tab["webSocketDebuggerUrl"], proxy=None) as user:
            user.send(json.dumps({"id": 1, "method": "Page.enable"}))
            user.recv()
            assert "First?" in task.act_on("Go")
            user.send(
                json.dumps({"id": 2, "method": "Page.handleJavaScriptDialog", "params": {"accept": True}})
            )
            assert "Second?" in task.call_tool("wait")
        task.close()


def test_cdp_url_without_a_browser_is_reported(tmp_path, model, site):
    with launch_runtime(tmp_path, model, f"[browser]\ncdp_url = '{site.url}'") as api:
        api.enable_browser()
        assert f"Cannot attach to the browser at {site.url}" in api.run_task("Anything")["error"]
