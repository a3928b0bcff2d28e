"""Batch rows reuse a tab when that is safe, and never inherit its state."""

import pytest

from app.routines import serialization
from tests.support.app import wait_until
from tests.support.orders import list_row_statuses, wait_for_batch

PAGE = """<button>Touch</button><script>
    const log = (what) => { const r = new XMLHttpRequest(); r.open('POST', '/log', false); r.send(what) };
    log([location.hash, sessionStorage.length, window.name, history.length]);
    sessionStorage.cart = window.name = location.hash; history.pushState(0, '');
    onpagehide = () => sessionStorage.draft = window.name = 'late';"""
ROUTINE = """version = 1
name = "Visit"
channel = "browser_use"
parameters.who = {{}}
steps = [{{ do = "navigate", url = "{url}#{{who}}" }}, {{ do = "click", on = {{ role = "button" }} }}]
"""


@pytest.mark.parametrize(
    "extra_script, expected_tab_count",
    [
        ("", 1),
        ("onbeforeunload = (event) => event.preventDefault()", 2),
        ("setTimeout(() => log('saved'), 50000)", 2),
    ],
)
def test_row_inherits_no_tab_state_from_the_previous_row(
    app, site, tmp_path, extra_script, expected_tab_count
):
    async def count_open_tabs():
        session = await agent.channels["browser_use"]._launcher.get_connection("")
        return sum(page.url.startswith(site.url) for page in session.context.pages)

    agent, url = app.runtime.agent, site.add_page("/", f"{PAGE}{extra_script}</script>")
    agent.run_blocking(
        agent.routines.add_routine(serialization.parse_routine(ROUTINE.format(url=url)), [site.url])
    )
    (table_path := tmp_path / "people.csv").write_text("who\na\nb")
    app.post("agent/routines/Visit/rows", path=str(table_path))
    assert list_row_statuses(wait_for_batch(app, "agent/routines/Visit")) == ["done"] * 2
    assert site.posts == [b"#a,0,,2", b"#b,0,,2"]
    wait_until(lambda: agent.run_blocking(count_open_tabs()) == expected_tab_count)
