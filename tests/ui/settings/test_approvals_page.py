"""Granting `change` in Settings and in a task's request."""

from app.protocol.task import UserRequest
from app.ui.tasks.request_box import RequestBox
from tests.support.app import launch_runtime
from tests.support.settings import open_settings, replace_text


def test_change_is_granted_in_advance(qapp, tmp_path):
    with launch_runtime(tmp_path) as api, open_settings(api) as settings_ui:
        page = settings_ui.open_page("approvals")
        replace_text(page.site, "my crm")
        assert "is not a site" in settings_ui.wait_until(lambda: page.status_message.warning_text)
        assert page.site.text() == "my crm"
        replace_text(page.site, "CRM.example.com/customers")
        settings_ui.wait_until(lambda: ("change", "https://crm.example.com") in page.list.cards)
        assert (page.site.text(), page.status_message.warning_text) == ("", "")
        assert api.get("agent/grants") == {"grants": [{"kind": "change", "place": "https://crm.example.com"}]}


def test_change_request_offers_the_task_and_the_site(qapp):
    answers = []
    request = UserRequest(kind="approval", text="Save?", scopes=("once", "task", "always"), risk="change")
    box = RequestBox(request, answers.append)
    labels = []
    for index in range(box.scope.count()):
        box.scope.setCurrentIndex(index)
        labels.append(box.scope.currentText())
        box.accept_button.click()
    assert labels == ["For this task", "Always on this site"]
    assert [answer.scope for answer in answers] == ["task", "always"]
