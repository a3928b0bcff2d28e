"""The Routines window, driven through its widgets against the real app and browser."""

import asyncio
import threading

import pytest
from PySide6.QtWidgets import QApplication, QLineEdit, QPushButton

from app.protocol.automation import BatchRequest
from app.routines import serialization
from app.ui.routines.schedules_tab import SchedulesTab
from app.ui.widgets.form import SubmitDialog
from tests.support.app import ScriptedTaskDriver, launch_runtime
from tests.support.browser import start_external_browser
from tests.support.orders import OrderSite
from tests.support.window import open_ui


@pytest.fixture
def orders(site):
    instance = OrderSite(site)
    yield instance
    instance.release.set()


@pytest.fixture
def ui(qapp, api):
    with open_ui(api.runtime) as instance:
        instance.desk = instance.window.routines
        yield instance


def open_routine_page(ui, name):
    ui.perform_action(lambda: ui.desk.open_window(name))
    return wait_for_routine_page(ui, name)


def wait_for_routine_page(ui, name):
    return ui.wait_until(
        lambda: (
            (w := ui.window_manager.windows.get("routines"))
            and (page := w.page)
            and page.stored_routine.name == name
            and page
        )
    )


def open_dialog(ui, action):
    def list_visible_dialogs():
        return [
            widget
            for widget in QApplication.topLevelWidgets()
            if isinstance(widget, SubmitDialog) and widget.isVisible()
        ]

    ui.wait_until(lambda: not list_visible_dialogs())
    ui.perform_action(action)
    return ui.wait_until(list_visible_dialogs)[0]


def submit_dialog(ui, form, text=None):
    if text is not None:
        form.findChild(QLineEdit).setText(text)
    ui.perform_action(form.ok_button.click)


def wait_for_task_status(ui, page, status="completed"):
    return ui.wait_until(lambda: page.card and page.card.task.status == status and page.card.task)


def list_step_rows(page):
    tree = page.run_tab.steps
    return [(item.text(1), item.text(2)) for item in map(tree.topLevelItem, range(tree.topLevelItemCount()))]


def test_task_is_saved_as_routine_and_replays_with_renamed_parameter(ui, api, model, orders):
    api.enable_browser()
    orders.render_routine()
    driver = ScriptedTaskDriver(
        api, model, f"Order a pen for Marguerite at {orders.site.url}/form", approves_changes=True
    )
    driver.call_tool("navigate", url=f"{orders.site.url}/form")
    driver.act_on("Customer", "type", text="Marguerite")
    driver.act_on("Next")
    driver.finish_task()
    save_button = ui.wait_for_card(driver.id, "completed").routine
    form = open_dialog(ui, save_button.click)
    submit_dialog(ui, form, "a/b")
    assert "cannot be a file's name" in ui.wait_until(form.status_message.get_text)
    submit_dialog(ui, form, "Pens")
    page = wait_for_routine_page(ui, "Pens")
    rename = next(b for b in page.findChildren(QPushButton) if b.accessibleName() == "Rename customer")
    submit_dialog(ui, open_dialog(ui, rename.click), "who")
    ui.wait_until(lambda: page.run_tab.parameter_form.fields.get("who")).setText("<b>Bo</b>")
    ui.perform_action(page.run_tab.run_button.click)
    assert wait_for_task_status(ui, page).usage.requests == 0
    assert orders.customers == ["Marguerite", "<b>Bo</b>"]


def test_import_approve_edit_export_rename_and_delete(ui, api, orders, tmp_path):
    (source := tmp_path / "Given.toml").write_text(
        text := orders.render_routine(asks=True) + "# a\xa0note\n", "utf-8"
    )
    ui.perform_action(ui.desk.open_window)
    window = ui.window_manager.windows["routines"]
    assert window.demo_button.isVisible()
    submit_dialog(ui, open_dialog(ui, lambda: window.import_path(source)))
    page = wait_for_routine_page(ui, "Given")
    assert list_step_rows(page)[3] == ('Click the button "Send"', "Asks first")
    page.run_tab.steps.setCurrentItem(page.run_tab.steps.topLevelItem(3))
    ui.perform_action(page.run_tab.approve_button.click)
    ui.wait_until(lambda: list_step_rows(page)[3][1] == "Approved")

    editor = open_dialog(ui, page.edit_button.click)
    editor.text.insertPlainText("oops")
    ui.perform_action(editor.cancel_button.click)
    assert "not saved" in editor.status_message.get_text()
    submit_dialog(ui, editor)
    ui.wait_until(lambda: "not a routine" in editor.status_message.get_text())
    editor.text.setPlainText(text.replace('"Al"', '"Cy"'))
    submit_dialog(ui, editor)
    ui.wait_until(lambda: list_step_rows(page)[3][1] == "Asks first")
    assert page.run_tab.parameter_form.fields["customer"].text() == "Cy"

    submit_dialog(ui, open_dialog(ui, page.rename_button.click), "Mine")
    page = wait_for_routine_page(ui, "Mine")
    ui.perform_action(lambda: page.export_to(tmp_path / "out.toml"))
    exported = ui.wait_until(lambda: (out := tmp_path / "out.toml").exists() and out.read_text("utf-8"))
    assert ('name = "Mine"' in exported, "# a\xa0note" in exported) == (True, True)
    submit_dialog(ui, open_dialog(ui, page.delete_button.click))
    ui.wait_until(window.demo_button.isVisible)
    assert api.get("agent/routines") == {"routines": []}


def test_invalid_file_is_reported_and_repair_is_offered(ui, api, orders):
    orders.install_routine(api)
    page, routines = open_routine_page(ui, "Order"), api.runtime.routines
    old, new = page.stored_routine.routine, serialization.parse_routine(orders.render_routine(asks=True))
    routines._repository.update_metadata(
        "Order", mended=serialization.serialize_routine(new), mends=old.step_digests[-1]
    )
    (routines.directory / "Bad.toml").write_text("version = 1\n[[steps")
    ui.wait_until(page.repair_panel.isVisible)
    dialog = open_dialog(ui, page.review_button.click)
    assert '− Click the button "Next"\n+ Click the button "Send"' in dialog.changes.toPlainText()
    submit_dialog(ui, dialog)
    ui.wait_until(lambda: not page.repair_panel.isVisible())
    assert list_step_rows(page)[3][0] == 'Click the button "Send"'
    assert "not valid TOML" in open_routine_page(ui, "Bad").parse_error_message.get_text()


def test_batch_is_previewed_run_stopped_and_resumed(ui, api, orders, tmp_path):
    api.enable_browser()
    orders.install_routine(api)
    (table := tmp_path / "list.csv").write_text("Who,Note\nA,x\nB,y\n")
    page = open_routine_page(ui, "Order")
    page.tabs.setCurrentWidget(tab := page.rows_tab)
    ui.perform_action(lambda: tab.use_file(table))
    assert "customer, item" in ui.wait_until(tab.error_message.get_text)
    assert not tab.start_button.isVisible()
    tab.columns.sources["customer"].setCurrentText("Column “Who”")
    tab.columns.sources["item"].setCurrentText("The same for every row:")
    ui.wait_until(tab.start_button.isVisible)
    assert (tab.start_button.text(), tab.model.index(1, 1).data(), orders.site.hits) == (
        "Run 2 rows",
        "B",
        [],
    )

    orders.blocked_customer = "A"
    ui.perform_action(tab.start_button.click)
    ui.wait_until(lambda: orders.customers and tab.stop_button.isVisible())
    ui.perform_action(tab.stop_button.click)
    ui.wait_until(lambda: not tab.stop_button.isEnabled())
    orders.release.set()
    ui.wait_until(tab.start_button.isVisible)
    assert tab.start_button.text() == "Go on with 1 row"
    ui.perform_action(tab.start_button.click)
    ui.wait_until(
        lambda: (
            len(ui.notifications) == 2 and tab.restart_button.isVisible() and not tab.start_button.isVisible()
        )
    )
    assert ui.notifications[1] == ("Order", "2 of 2 rows done")
    assert (orders.customers, tab.model.index(1, 2).data()) == (["A", "B"], "for B")

    (longer := tmp_path / "longer.csv").write_text("customer,item\nA,Pen\nB,Pen\nC,Pen\n")
    ui.perform_action(lambda: tab.use_file(longer))
    ui.wait_until(tab.resume_button.isVisible)
    assert "list.csv" in tab.error_message.get_text() and not tab.start_button.isVisible()
    ui.perform_action(tab.resume_button.click)
    ui.wait_until(tab.start_button.isVisible)
    assert (tab.start_button.text(), tab.resume_button.isVisible()) == ("Go on with 1 row", False)


def test_late_last_batch_lookup_does_not_override_selection(ui, api, orders, tmp_path, monkeypatch):
    async def get_delayed_request(name):
        await asyncio.to_thread(file_selected.wait, 30)
        return BatchRequest(path=str(tmp_path / "older.csv"))

    orders.install_routine(api)
    file_selected = threading.Event()
    monkeypatch.setattr(api.runtime.batches, "get_last_request", get_delayed_request)
    (table := tmp_path / "list.csv").write_text("Who,item\nA,x\n")
    tab = open_routine_page(ui, "Order").rows_tab
    ui.perform_action(lambda: tab.use_file(table))
    ui.wait_until(lambda: tab.columns).sources["customer"].setCurrentText("Column “Who”")
    file_selected.set()
    ui.wait_until(lambda: tab.batch or tab.file.text() != "list.csv")
    assert (tab.file.text(), tab.request.columns["customer"]) == ("list.csv", "Who")


def test_a_schedule_is_added_and_removed(ui, api, orders):
    orders.install_routine(api)
    tab = open_routine_page(ui, "Order").schedules_tab
    dialog = open_dialog(ui, tab.add_button.click)
    dialog.kind.setCurrentText("Weekly")
    dialog.days[0].setChecked(False)
    submit_dialog(ui, dialog)
    assert ui.wait_until(dialog.status_message.get_text) == "Choose at least one day."
    for day in (1, 6):
        dialog.days[day].setChecked(True)
    dialog.parameter_form.fields["item"].setText("Ink")
    dialog.only_changes.setChecked(True)
    submit_dialog(ui, dialog)
    [added] = ui.wait_until(lambda: tab.displayed_schedules)
    assert (added.words, added.params) == ("Every Tuesday, Sunday at 09:00", {"item": "Ink"})
    assert added.only_changes
    ui.perform_action(tab.list.items[0].findChild(QPushButton).click)
    ui.wait_until(lambda: not tab.displayed_schedules)
    assert api.get("agent/schedules") == {"schedules": []}


def test_tray_starts_routine_or_reports_error(ui, api, orders, site):
    def get_menu_actions():
        return {action.text(): action for action in ui.tray.routines.actions()}

    orders.install_routine(api)
    text = f'version = 1\nchannel = "browser_use"\n[[steps]]\ndo = "navigate"\nurl = "{site.url}/form"'
    runtime = api.runtime
    runtime.agent.run_blocking(
        runtime.routines.add_routine(serialization.parse_routine(text, "Q&A"), [site.url])
    )
    ui.wait_until(lambda: "Q&&A" in get_menu_actions())
    ui.perform_action(lambda: get_menu_actions()["Q&&A"].trigger())
    assert ui.wait_until(lambda: ui.notifications)[0][0] == "Q&A did not start"
    api.enable_browser()
    ui.perform_action(lambda: get_menu_actions()["Q&&A"].trigger())
    ui.wait_until(lambda: "/form" in site.hits)
    ui.perform_action(lambda: get_menu_actions()["Order…"].trigger())
    assert wait_for_routine_page(ui, "Order").run_tab.isVisible()
    assert len(api.get("agent/tasks")["tasks"]) == 1


def test_try_it_asks_for_the_switches_and_can_be_cancelled(ui, api, model):
    form = open_dialog(ui, ui.window.empty_state.demo_button.click)
    assert "replays a recorded routine" in form.description_label.text()
    assert not api.get("agent/state")["analyzer_enabled"]
    submit_dialog(ui, form)
    task = ui.wait_until(lambda: next((t for t in ui.client.active_tasks.values() if t.step_count), None))
    ui.perform_action(ui.wait_for_card(task.id, "running").cancel_button.click)
    ui.wait_for_card(task.id, "cancelled")
    assert not model.requests


def test_rejected_empty_or_cancelled_recording_saves_no_routine(qapp, tmp_path, model, orders):
    orders.render_routine()
    with (
        start_external_browser(tmp_path / "profile") as url,
        launch_runtime(tmp_path / "home", model, f"[browser]\ncdp_url = '{url}'") as api,
        open_ui(api.runtime) as ui,
    ):
        ui.perform_action(ui.window.routines.open_window)
        dialog = open_dialog(ui, ui.window_manager.windows["routines"].record_button.click)
        dialog.url.setText(f"{orders.site.url}/form")
        submit_dialog(ui, dialog, "Shown")
        assert "switched off" in ui.wait_until(dialog.status_message.get_text)
        api.enable_browser()
        submit_dialog(ui, dialog)
        ui.wait_for_card(ui.wait_until(lambda: dialog.task_id), "waiting")
        submit_dialog(ui, dialog)
        ui.wait_until(
            lambda: (
                "Nothing was recorded" in dialog.status_message.get_text() and dialog.ok_button.isEnabled()
            )
        )
        assert dialog.ok_button.text() == "Start recording"
        submit_dialog(ui, dialog)
        task = ui.wait_until(lambda: dialog.task_id)
        ui.perform_action(dialog.cancel_button.click)
        ui.wait_for_card(task, "cancelled")
        assert api.get("agent/routines") == {"routines": []}


def test_ambiguous_row_can_be_skipped_or_included(ui, api, orders, tmp_path):
    orders.install_routine(api)
    (table := tmp_path / "list.csv").write_text("customer,item,price\nA,Pen,10\nB,Pen,20\nRazem,Pen,30\n")
    page = open_routine_page(ui, "Order")
    page.tabs.setCurrentWidget(tab := page.rows_tab)
    ui.perform_action(lambda: tab.use_file(table))
    ui.wait_until(tab.skip_row.isVisible)
    assert "Razem" in tab.error_message.get_text() and not tab.start_button.isVisible()
    ui.perform_action(tab.skip_row.click)
    ui.wait_until(tab.start_button.isVisible)
    assert (tab.start_button.text(), tab.run_row.isVisible()) == ("Run 2 rows", False)
    ui.perform_action(lambda: tab.table.selectRow(2))
    assert (tab.run_row.text(), tab.run_row.isVisible()) == ("Include row 4", True)
    ui.perform_action(tab.run_row.click)
    ui.wait_until(lambda: tab.start_button.text() == "Run 3 rows")


def test_plain_task_schedule_is_previewed_and_listed_with_all_schedules(ui, api):
    ui.perform_action(ui.desk.open_window)
    window = ui.window_manager.windows["routines"]
    ui.perform_action(window.schedules_button.click)
    tab = window.findChild(SchedulesTab)
    dialog = open_dialog(ui, tab.add_button.click)
    dialog.task.setText("Check <b>the</b> price")
    assert ui.wait_until(dialog.preview_label.text).count("9:00") == 3
    submit_dialog(ui, dialog)
    [schedule] = ui.wait_until(lambda: tab.displayed_schedules)
    assert (schedule.task, schedule.channels) == ("Check <b>the</b> price", ("browser_use",))
    ui.perform_action(tab.window().close)


LOOP_ROUTINE = """version = 2
channel = "browser_use"
[[steps]]
do = "for_each"
into = "ticket"
on = { role = "link", name = "#{ticket}" }
warnings = ["The list had <b>one</b> page."]
[[steps.steps]]
do = "if"
when = { text = "Closed" }
steps = [{ do = "skip" }]
otherwise = [{ do = "click", on = { role = "button", name = "Send" }, asks = ["send"] }]
"""


def test_nested_steps_and_warnings_are_listed_and_a_nested_step_is_approved(ui, api):
    routine = api.post("agent/routines/import", text=LOOP_ROUTINE, name="Chase")
    assert routine["warnings"] == [{"step": 1, "message": "The list had <b>one</b> page."}]
    assert [(step["depth"], step["otherwise"]) for step in routine["steps"]] == [
        (0, False),
        (1, False),
        (2, False),
        (2, True),
    ]
    page = open_routine_page(ui, "Chase")
    assert page.warnings_message.get_text() == "Step 1: The list had <b>one</b> page."
    assert [approval for _, approval in list_step_rows(page)] == ["", "", "", "Asks first"]
    page.run_tab.steps.setCurrentItem(page.run_tab.steps.topLevelItem(3))
    ui.perform_action(page.run_tab.approve_button.click)
    ui.wait_until(
        lambda: list_step_rows(page)[3] == ('        Otherwise: Click the button "Send"', "Approved")
    )
