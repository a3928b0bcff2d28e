import itertools

import pytest

from tests.support.model import ScriptedModel, call
from tests.support.servers import Response
from tests.support.swarm import build_delegation, build_script, launch_swarm

APPROVE, DENY = {"approve": True}, {"approve": False}
PAGE_HTML = """<!doctype html><style>#total { color: rgb(255, 0, 0); width: 120px; height: 30px }</style>
<main><p id="total">Total 0</p><p hidden>Unseen</p><input type="password" value="hunter2-long"></main>
<script>
  window.shop = { price: () => 5, user: { name: "Ada", authToken: "abc123xyz" } };
  window.store = { getState: () => ({ cart: ["tea"], draft: document.querySelector("input").value }) };
  total.addEventListener("refresh", (e) => total.textContent = "Total " + shop.price() * e.detail.count);
  document.cookie = "sid=cookie-value";
  console.warn("Low stock");
  fetch("/missing").then(() => { total.title = "loaded"; null.boom });
</script>"""
task_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared_swarm(tmp_path_factory):
    with ScriptedModel() as model, launch_swarm(tmp_path_factory.mktemp("swarm"), model) as swarm:
        yield swarm


@pytest.fixture
def swarm(shared_swarm):
    shared_swarm.api.set_channel_switch(True)
    yield shared_swarm
    while shared_swarm.drivers:
        shared_swarm.drivers.pop().close()
    shared_swarm.api.runtime.agent.run_blocking(
        shared_swarm.api.runtime.dependencies.builtin_servers.memory.delete_notes(None)
    )


@pytest.fixture
def page(swarm, site):
    strict = {"Content-Security-Policy": "script-src 'unsafe-inline'"}
    driver = swarm.start_specialist_driver("browser", f"Debug {site.url} ({next(task_numbers)})")
    driver.call_tool("navigate", url=site.add_page("/", Response(PAGE_HTML, headers=strict)))
    return driver


@pytest.fixture
def public_url(site, monkeypatch):
    """Return the URL of `site`, with the URL policy patched to classify it as public."""
    monkeypatch.setattr("app.screens.browser.url_policy.is_private", lambda host: False)
    return site.add_page("/", "<input aria-label='Search'>")


def test_page_inspection_needs_no_approval_and_redacts_credentials(page):
    file_tools = {"read_file", "upload", "move_file", "append_row"}
    assert not {*file_tools, "recall", "ask_knowledge_base", "delegate_task"} & set(page.request.tools)
    assert '<p hidden="">\n      "Unseen"' in page.call_tool("element_tree")
    styles = page.call_tool("element_styles", selector="#total")
    assert "width=120 height=30" in styles
    assert "color: rgb(255, 0, 0)" in styles
    assert "shop: (2 keys)" in page.call_tool("read_state")
    assert 'name: "Ada"' in page.call_tool("read_state", path="shop")
    assert '0: "tea"' in page.call_tool("read_state", path="store")
    assert '"tea"' in page.call_tool("read_state", path="store.cart[0]")
    assert "leads into the DOM" in page.call_tool("read_state", path="document.cookie")
    assert "Nothing matches #none" in page.call_tool("element_tree", selector="#none")
    assert "404 GET" in page.call_tool("failed_requests")
    console = page.call_tool("console_messages")
    assert "warning: Low stock" in console
    assert "boom" in console
    assert not [secret for secret in ("hunter2", "abc123", "cookie-value") if secret in page.request.text]


def test_script_execution_requires_approval(page):
    request, _ = page.call_and_answer("run_script", DENY, code="shop.user.name = 'Eve'")
    assert "shop.user.name = 'Eve'" in request["text"]
    assert (
        'value: "Ada"'
        in page.call_and_answer("run_script", APPROVE, code="Promise.resolve(shop.user.name)")[1]
    )
    page.call_and_answer("patch_method", APPROVE, path="shop.price", code="() => original() + 1")
    _, output = page.call_and_answer(
        "dispatch_event", APPROVE, selector="#total", event="refresh", init={"detail": {"count": 2}}
    )
    assert "Total 12" in output
    assert "too long" in page.call_tool("run_script", code="1;" * 3000)


def test_switching_the_browser_off_ends_its_specialist(swarm, page, site):
    swarm.api.set_channel_switch(False)
    page.send_calls(call("navigate", url=site.url + "/later"))
    completed_task = swarm.api.wait_for_status(page.id)
    assert completed_task["agents"][1]["status"] == "failed"
    assert "/later" not in site.hits


def test_unlisted_site_requires_approval_after_file_read(swarm, site, public_url):
    driver = swarm.start_specialist_driver("browser", "Look it up", [call("read_file", path="plan.md")])
    request, _ = driver.call_and_answer("navigate", DENY, url=f"{public_url}?marmalade")
    assert "has read your files" in request["text"]
    assert not site.hits


def test_previously_open_site_requires_approval_after_file_read(swarm, public_url):
    swarm.scripts["Open"] = build_script([call("navigate", url=public_url)])
    driver = swarm.start_driver("Research")
    assert "Search" in driver.call_tools(build_delegation("browser", "Open"))
    driver.call_tools(build_delegation("browser", "Again"))
    assert "Search" in swarm.list_step_requests("Again")[0].new_text
    driver.call_tool("read_file", path="plan.md")
    request, _ = driver.call_and_answer("delegate_task", DENY, agent="browser", query="Type marmalade")
    assert "has read your files" in request["text"]
    assert "Search" not in swarm.list_step_requests("Type marmalade")[0].new_text


def test_reused_sub_agent_propagates_local_data_flag(swarm, site, public_url):
    swarm.scripts["Find"] = build_script([call("ask_knowledge_base", question="launch code word")])
    swarm.run_task("Learn", [build_delegation("librarian", "Find")], conversation="reused")
    swarm.scripts["Visit"] = build_script([call("navigate", url=public_url)])
    task = swarm.submit_task(
        "Go on",
        [build_delegation("librarian", "Repeat")],
        [build_delegation("browser", "Visit")],
        conversation="reused",
    )
    assert "has read your files" in swarm.api.answer_request(task, **DENY)["text"]
    swarm.api.wait_for_status(task)
    assert not site.hits


def test_earlier_result_propagates_local_data_flag_to_browser_task(swarm, site, public_url):
    swarm.model.assessment = lambda request: [call("start_task", task="Search", channels=["browser_use"])]
    swarm.run_task("Read", [call("read_file", path="plan.md")], conversation="chat")
    swarm.scripts["Search"] = build_script([call("navigate", url=public_url)])
    [task] = swarm.api.send_message("Search for that", "chat")["task_ids"]
    assert "has read your files" in swarm.api.answer_request(task, **DENY)["text"]
    swarm.api.wait_for_status(task)
    assert not site.hits


def test_the_inspector_works_on_a_page_that_replaces_eval(page, site):
    page.call_tool(
        "navigate", url=site.add_page("/no-eval", PAGE_HTML + "<script>window.eval = null</script>")
    )
    assert '"Total 0"' in page.call_tool("element_tree")
    assert 'draft: "[hidden]"' in page.call_tool("read_state", path="store")
