"""A read step waits for pending page updates before it extracts a value."""

import pytest

from app.routines.replay import snapshot_poller

ROUTINE = """version = 1
name = "Any"
channel = "browser_use"
answer = "{{total}} {{code}}"
[[steps]]
do = "navigate"
url = "{url}"
[[steps]]
do = "read"
into = "total"
at.line = "Total: {{total}}"
[[steps]]
do = "read"
into = "code"
at.line = "Code: {{code}}"
"""


def build_page(initial_text, delayed_script, milliseconds):
    script = f"<script>setTimeout(() => {delayed_script}, {milliseconds})</script>"
    return f"<div id=all><p>Total: <span id=total>{initial_text}</span><p>Code: K7</div>{script}"


@pytest.fixture
def replay_page(app, site, import_routine):
    def replay_html(text):
        task_id = import_routine(ROUTINE.format(url=site.add_page("/", text))).start_replay()
        app.answer_request(task_id, approve=True)
        return app.wait_for_status(task_id, "completed")["result"]

    return replay_html


@pytest.mark.parametrize("initial_text, milliseconds", [("wird geladen", 800), ("$0.00", 1600)])
def test_placeholder_is_not_the_value(replay_page, monkeypatch, initial_text, milliseconds):
    monkeypatch.setattr(snapshot_poller, "SETTLE_SECONDS", 1)
    assert replay_page(build_page(initial_text, "total.textContent = '17.50'", milliseconds)) == "17.50 K7"


def test_message_removed_during_polling_is_still_read(replay_page, site, monkeypatch):
    def record_poll(*arguments, **options):
        site.add_page("/seen", "yes")
        return may_change(*arguments, **options)

    may_change = snapshot_poller.SnapshotPoller.is_update_pending
    monkeypatch.setattr(snapshot_poller.SnapshotPoller, "is_update_pending", record_poll)
    site.add_page("/seen", "no")
    fade = """(async function fade() {
        if (await (await fetch('/seen')).text() == 'yes') all.remove(); else setTimeout(fade, 600) })()"""
    assert replay_page(build_page("5", fade, 600)) == "5 K7"
