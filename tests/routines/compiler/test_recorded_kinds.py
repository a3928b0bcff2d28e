"""Records a task in the browser, keeps it by rules alone, and replays it with other values.

record_traces.py stores these tasks for the table tests, which need no browser.
"""

import asyncio
import json
import tomllib
from pathlib import Path

from app.routines.compiler import proposal_request
from tests.support.model import HANG, call
from tests.support.routines import find_ref_in_row
from tests.support.servers import Response

LOG = "<script>const log = (body) => fetch('/log', {method: 'POST', body})</script>"


def test_generated_id_month_name_and_date_format(save_routine, site):
    def perform_task(driver):
        driver.act_on("Give it a title", "type", text="Scanner")
        driver.act_on("Create")
        driver.act_on("tt.mm.jjjj", "type", text="05.03.2027")
        driver.act_on("Set")

    page = f"""{LOG}<main id=view><input id=title placeholder="Give it a title">
        <button onclick="create()">Create</button></main><script>
        const create = () => view.innerHTML =
          `<form aria-label="#NUMBER - ${{title.value}}" onsubmit="return save()">
          <input id=due name=dueDate placeholder=tt.mm.jjjj><button>Set</button></form><p id=said>`;
        function save() {{
          const day = new Date(due.value.split('.').reverse().join('-') + 'T12:00');
          log(due.value).then(() =>
            said.textContent = 'Fällig am ' + day.toLocaleDateString('de', {{dateStyle: 'long'}}));
          return false }}</script>"""
    site.add_page("/", page.replace("NUMBER", "112"))
    routine = save_routine('create a ticket with the title "Scanner", due 5 March 2027', perform_task)
    site.add_page("/", page.replace("NUMBER", "113"))
    assert "6. April 2027" in routine.replay_for_result(title="Printer", due_date="2027-04-06")
    assert site.posts == [b"05.03.2027", b"06.04.2027"]


def test_sign_in_link_and_second_factor_are_skipped_when_logged_in(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Anmelden")
        driver.act_on("User", "type", text="ada")
        driver.act_on("Password", "type", text="{{secret:portal}}")
        driver.act_on("Go")
        driver.call_and_answer("ask_user", {"text": "482913"}, question="What is the code?")
        driver.act_on("Token", "type", text="482913", enter=True)
        driver.act_on("Reports")

    page = """<nav id=menu></nav><main id=view></main><script>let stage = STAGE;
        const submit = '<form onsubmit="stage++; draw(); return false">';
        function draw() {
          menu.innerHTML = stage > 2 ? '<a href=/reports>Reports</a>'
            : '<a href=# onclick="stage = 1; draw()">Anmelden</a>';
          view.innerHTML = ['<h1>Welcome</h1>',
            submit + '<label>User <input></label>' +
              '<label>Password <input type=password></label><button>Go</button>',
            submit + '<label>Token <input></label>', '<h1>Dashboard</h1>'][stage] }
        draw()</script>"""
    add_secret = app.runtime.dependencies.secrets.add_site_secret("portal", site.url, "c0rrect-horse")
    asyncio.run_coroutine_threadsafe(add_secret, app.runtime.agent.loop).result()
    site.add_page("/", page.replace("STAGE", "0"))
    site.add_page("/reports", "<h1>Your reports</h1>")
    routine = save_routine("log in as ada and open my reports", perform_task)
    assert "482913" not in routine.text
    app.answer_request(task_id := routine.start_replay(), text="771204")
    app.wait_for_status(task_id, "completed")
    site.add_page("/", page.replace("STAGE", "3"))
    routine.replay_for_result()
    assert site.hits.count("/reports") == 3 and not app.model.requests


def test_remembered_filter_and_icon_cell(save_routine, site):
    def perform_task(driver):
        assert "| B-2 | 26.74 | False |" in driver.act_on("Search", "type", text="B-2")
        return "26.74"

    page = """<style>.hidden { position: absolute; width: 1px; height: 1px;
        overflow: hidden; clip: rect(0,0,0,0) }
        </style><label>Search <input id=query oninput="draw()"></label><table id=bills></table>
        <p><span class=hidden>Skip this</span><script>query.value = localStorage.filter ?? 'B-1';
        const icon = (text) =>
          `<svg aria-hidden=true width=16 height=16></svg><span class=hidden>${text}</span>`;
        function draw() {
          location.hash = '/bills?q=' + (localStorage.filter = query.value);
          bills.innerHTML = '<tr><th>Number<th>Amount<th>Paid' +
            [['B-1', '13.37', 'True'], ['B-2', '26.74', 'False']]
            .filter((row) => row[0] == query.value)
            .map((row) => `<tr><td>${row[0]}<td>${row[1]}<td>${icon(row[2])}`) }
        draw()</script>"""
    site.add_page("/", page)
    routine = save_routine("what is the amount of bill B-2?", perform_task)
    assert [routine.replay_for_result(search=bill) for bill in ("B-2", "B-1")] == ["26.74", "13.37"]


def test_suggestion_with_an_id_and_unlabelled_digit_boxes(app, save_routine, site):
    def perform_task(driver):
        driver.act_on("Customer", "type", text="Ada Byron")
        driver.act_on("Ada Byron (#4711, London)")
        last_ref = driver.find_ref("", "textbox")
        for index, digit in enumerate("4829"):
            driver.call_tool("type", ref=last_ref - 3 + index, text=digit)
        driver.act_on("Confirm")

    site.add_page(
        "/",
        f"""{LOG}<label>Customer <input id=who oninput="suggest()"></label><div id=list></div>
        <p>Code from the letter<div id=boxes>{"<input maxlength=1 size=1>" * 4}</div>
        <button onclick="log(chosen + [...boxes.children].map((box) => box.value).join(''));
          this.after('Confirmed')"
        >Confirm</button><script>let chosen;
        const names = ['Ada Byron (#4711, London)', 'Bo Ek (#12, Malmö)', 'Bo Ekman (#13, Oslo)'];
        const suggest = () => list.innerHTML = names.filter((name) => name.includes(who.value)).map((name) =>
          `<div role=option onclick="chosen = textContent; list.innerHTML = ''">${{name}}</div>`)
          .join('')</script>""",
    )
    routine = save_routine("confirm Ada Byron with the code 4829", perform_task)
    assert "4829" not in routine.text
    assert 'needs a value for "code"' in app.post_expecting_error(f"agent/routines/{routine.name}/run", 400)
    routine.replay_for_result(customer="Bo Ek", code="7105")
    assert site.posts[1:] == ["Bo Ek (#12, Malmö)7105".encode()]


def test_option_with_an_id_twin_links_and_grouped_rows(save_routine, site):
    def perform_task(driver):
        driver.act_on("Schließen")
        driver.act_on("Owner", "select", option="ada Ada Byron (#4711)")
        driver.call_tool("click", ref=find_ref_in_row(driver, "Acme", "Pick"))
        driver.act_on("Save")

    def build_group(title, name):
        button = f"<button onclick=\"picked = '{name}'\">Pick</button>"
        return f"<section><h2>{title}</h2><ul><li>{name} {button}</ul></section>"

    save = "<button onclick=\"log(owner.value + picked); said.textContent = 'Saved'\">Save</button>"
    page = f"""{LOG}<label>Owner <select id=owner><option>
        <option>ada Ada Byron (#4711)<option>bo Bo Ek (#12)</select>
        </label>{build_group("A", "Acme")}{build_group("G", "Globex")}
        <footer>{save}{save}</footer><p id=said>"""
    notice = '<div><p>Wir nutzen Kekse.</p><button onclick="parentNode.remove()">Schließen</button></div>'
    site.add_page("/", notice + page)
    routine = save_routine("gib Acme an Ada Byron", perform_task)
    site.add_page("/", page)
    routine.replay_for_result(owner="Bo Ek", row="Globex")
    assert site.posts[1:] == [b"bo Bo Ek (#12)Globex"]


def test_row_menu_on_a_later_page(save_routine, site):
    def render_page(handler):
        rows = "".join(
            f"""<tr><td>{name}<td>live<td><button aria-label="Options for '{name}'" aria-expanded=false
            onclick="ariaExpanded = true; nextElementSibling.hidden = false">…</button><span hidden>
            <a href=/copy>Copy</a> <a href="/archive?{name}">Archive</a></span>"""
            for name in (("Guides", "Jobs") if "page=2" in handler.path else ("News", "Events"))
        )
        pager = "" if "page=2" in handler.path else "<a rel=next href=/?page=2>Next</a>"
        return Response(f"<!doctype html><table><tr><th>Title<th>State<th>Actions{rows}</table>{pager}")

    def perform_task(driver):
        for name in ("Next", "Options for 'Guides'", "Archive"):
            driver.act_on(name)

    site.add_page("/", render_page)
    site.add_page("/archive", "<h1>Archive</h1>")
    routine = save_routine("put Guides away", perform_task)
    assert "Next" not in routine.text
    routine.replay_for_result(title="Events")
    assert "/archive?Events" in site.hits


def test_export_and_download_of_each_row(app, save_routine, site):
    def serve_invoices(*numbers):
        rows = "".join(f"<tr><td>{number}<td><a href=/file download>PDF</a>" for number in numbers)
        site.add_page("/", f"<table><tr><th>Invoice<th>File{rows}</table>")

    def perform_task(driver):
        driver.call_tool("extract_table", path="invoices.csv")
        for number in ("R-101", "R-102"):
            driver.call_tool("click", ref=find_ref_in_row(driver, number, "PDF"))
            driver.call_tool("save_download", path=f"invoice {number}.txt")
        return "I saved 2 invoices."

    site.add_page("/file", Response("An invoice", headers={"Content-Type": "text/plain"}))
    serve_invoices("R-101", "R-102")
    routine = save_routine("export the list to invoices.csv and download each invoice", perform_task)
    serve_invoices("R-205")
    task = routine.run_replay(file="later.csv")
    assert [Path(path).name for path in task["files"]] == ["later.csv", "invoice R-205.txt"], task["error"]
    assert not app.model.requests


def serve_tickets(site, tickets):
    cards = "".join(
        f"<div>{title} <div>{state}</div> <a href=/ticket?id={number}>#{number}</a></div>"
        for number, title, state in tickets
    )
    site.add_page("/", f"<h1>Tickets</h1><a href=/new>New ticket</a>{cards}")
    site.add_page(
        "/ticket",
        f"""{LOG}<label>Note <input id=note></label>
        <button onclick="log(location.search + ' ' + note.value); this.after('Noted')">Add note</button>""",
    )


def test_loop_over_tickets_that_were_opened_by_url(app, save_routine, site):
    def perform_task(driver):
        for number in (90, 7):
            driver.call_tool("navigate", url=f"{site.url}/ticket?id={number}")
            driver.act_on("Note", "type", text="Any news?")
            driver.act_on("Add note")

    serve_tickets(site, [(90, "Printer jam", "waiting"), (33, "Laptop", "closed"), (7, "VPN", "waiting")])
    routine = save_routine("add the note Any news? to every waiting ticket", perform_task)
    serve_tickets(site, [(5, "Desk", "closed"), (61, "Lamp", "waiting")])
    routine.replay_for_result(note="Ping")
    assert site.posts[2:] == [b"?id=61 Ping"] and not app.model.requests


def test_loop_over_table_rows(app, save_routine, site):
    def serve_customers(**states):
        rows = "".join(
            f"""<tr><td>{name}<td>{state}<td>
            <button onclick="log('{name}'); said.textContent = 'Reminded {name}'">Remind</button>"""
            for name, state in states.items()
        )
        site.add_page("/", f"{LOG}<table><tr><th>Customer<th>State<th>Actions{rows}</table><p id=said>")

    def perform_task(driver):
        for name in ("Acme", "Initech"):
            driver.call_tool("click", ref=find_ref_in_row(driver, f"| {name}", "Remind"))

    serve_customers(Acme="säumig", Globex="bezahlt", Initech="säumig")
    routine = save_routine("erinnere alle Kunden, die säumig sind", perform_task)
    serve_customers(Acme="bezahlt", Hooli="säumig")
    routine.replay_for_result()
    assert site.posts[2:] == [b"Hooli"] and not app.model.requests


def test_model_is_asked_once_and_a_slow_one_is_not_needed(app, site, monkeypatch):
    def take_step(request):
        calls = [
            lambda: call("navigate", url=f"{site.url}/"),
            lambda: call("click", ref=request.find_ref("Help")),
            lambda: call("back"),
            lambda: call("type", ref=request.find_ref("Field"), text="Ada"),
            lambda: call("finish", success=True, answer="Done."),
        ]
        return [calls[request.reply_count]()]

    def keep_task(name):
        app.post("agent/routines", task_id=task["id"], name=name)
        return tomllib.loads((app.home.data_directory / "routines" / f"{name}.toml").read_text("utf-8"))

    site.add_page("/", "<a href=/help>Help</a><label>Field <input></label><p>Card 4242 4242 4242 4242")
    site.add_page("/help", "<h1>Help</h1>")
    app.model.step = take_step
    task = app.run_task(f"On {site.url} trage Ada ein")
    assert "4242" not in json.dumps([step["trace"]["snapshots"] for step in task["steps"]])
    app.model.proposal = lambda request: [
        call("annotate_routine", parameters=[{"value": "Ada", "name": "Gast"}, {"name": 3}], detours=[2, 3])
    ]
    routine = keep_task("Proposed")
    assert [step["do"] for step in routine["steps"]] == ["navigate", "type"]
    assert list(routine["parameters"]) == ["gast"] and len(app.model.list_requests("proposal")) == 1
    monkeypatch.setattr(proposal_request, "TIMEOUT_SECONDS", 0.1)
    app.model.proposal = lambda request: HANG
    assert list(keep_task("By rules")["parameters"]) == ["field"]
