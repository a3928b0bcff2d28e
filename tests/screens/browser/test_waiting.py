"""A snapshot is taken only after the page has settled. benchmarks/ measures the latency."""

import threading

import pytest

from tests.support.servers import Response

SHOW = "const show = () => o.textContent = 'Arrived'"
POLLING = """<script>(function poll() { fetch('/poll').then(r => r.text()).then(() =>
        setTimeout(poll, 20)) })()
    fetch('/endless'); setInterval(() => {}, 10); (function spin()
        { requestAnimationFrame(spin) })()</script>"""


@pytest.mark.parametrize(
    "script",
    [
        "setTimeout(show, 500)",
        "setTimeout(() => setTimeout(show, 200), 200)",
        "let n = 0, i = setInterval(() => ++n == 10 && (clearInterval(i), show()), 30)",
        "let n = 0; (function f() { ++n < 15 ? requestAnimationFrame(f) : show() })()",
        "fetch('/slow').then(r => r.text()).then(show)",
        "setTimeout(async () => { await fetch('/slow'); await fetch('/slow?2'); "
        "setTimeout(show, 300) }, 300)",
        "const x = new XMLHttpRequest(); x.open('GET', '/slow'); x.onload = () => "
        "setTimeout(show, 100); x.send()",
        "import('/late.js').then(show)",
        "const w = new Worker('/worker.js'); w.onmessage = show; w.postMessage(1)",
        "o.textContent = 'Fading'; o.ontransitionend = show; o.style.transition = 'opacity .4s'; "
        "o.style.opacity = .9",
        "location = '/next'",
        "setTimeout(() => location = '/hop', 100)",
        "f.submit()",
        "frames[0].location = '/next'",
    ],
)
def test_snapshot_includes_asynchronous_effects_of_the_action(open_page, site, script):
    as_script = {"Content-Type": "text/javascript"}
    site.add_page("/slow", Response("ok", delay=0.7))
    site.add_page("/late.js", Response("export {}", headers=as_script, delay=0.4))
    site.add_page(
        "/worker.js", Response("onmessage = () => setTimeout(() => postMessage(1), 100)", headers=as_script)
    )
    site.add_page("/hop", Response(status=302, headers={"Location": "/next"}, delay=0.2))
    site.add_page(
        "/next", Response(f"<p id=o></p><script>{SHOW}; fetch('/slow').then(show)</script>", delay=0.3)
    )
    task = open_page(f"""<p id=o>Before</p><form id=f action=/next method=post></form><iframe></iframe>
        <script>{SHOW}</script><button onclick="{script}">Go</button>""")
    task.approves_changes = "f.submit" in script
    assert "Arrived" in task.act_on("Go")


def test_background_work_is_not_waited_for(open_page, site):
    site.add_page("/poll", Response("ok", delay=0.05))
    site.add_page("/endless", Response("ok", delay=100))
    task = open_page(
        f"""<button onclick="setTimeout(() => o.textContent = 'Later', 450)">Arm</button><p id=o></p>
        <button onclick="o.textContent = 'Now'">Go</button>{POLLING}
        <style>@keyframes k {{ to {{ rotate: 1turn }} }}</style><p
        style='animation: k 1s infinite'>Spin</p>"""
    )
    assert "still loading" in task.view
    output = task.act_on("Go")
    assert "Now" in output
    assert "still loading" not in output
    assert "Later" in task.act_on("Arm")


def test_timers_count_from_the_last_input_however_slow_the_typing_was(open_page):
    task = open_page(f"""<p id=o></p><script>{SHOW}; let timer</script><input aria-label=Search
        onkeydown="for (const end = Date.now() + 100; Date.now() < end; );"
        oninput="clearTimeout(timer); timer = setTimeout(() => value == 'teapots' && show(), 400)">""")
    assert "Arrived" in task.act_on("Search", "type", text="teapots")


def test_long_timer_requires_the_wait_tool(open_page, site):
    snapshot_taken = threading.Event()  # under load, the timer may fire before the snapshot
    site.add_page("/held", lambda _: snapshot_taken.wait(30) and Response("ok"))
    delayed_script = "setTimeout(() => fetch('/held').then(show), 1000)"
    task = open_page(f"""<p id=o></p><script>{SHOW}</script><button onclick="{delayed_script}">Go</button>""")
    assert task.act_on("Go") == "Nothing changed."
    snapshot_taken.set()
    assert "Arrived" in task.call_tool("wait")


def test_scrolling_loads_more(open_page, site):
    site.add_page("/more", Response("Arrived", delay=0.2))
    task = open_page("""<p style='height:3000px'>Top</p><p id=o>End</p>
        <script>new IntersectionObserver(async ([seen]) => {
        if (seen.isIntersecting) o.innerText = await (await fetch('/more')).text() }).observe(o)</script>""")
    assert "Arrived" in task.call_tool("scroll", direction="bottom")


def test_smooth_scrolling_is_awaited(open_page):
    task = open_page(
        "<html style='scroll-behavior:smooth'><a href=#e>Go</a><p style='height:30000px'><p id=e>Arrived"
    )
    assert "Arrived" in task.act_on("Go")


def test_unresponsive_page_is_stopped_and_the_task_continues(open_page, site, monkeypatch):
    task = open_page("<button onclick='for (;;);'>Freeze</button>")
    with monkeypatch.context() as patch:
        patch.setattr("app.screens.browser.task_session.PAGE_TIMEOUT_SECONDS", 1)
        assert "did not answer" in task.act_on("Freeze")
    assert "Alive" in task.call_tool("navigate", url=site.add_page("/two", "Alive"))
