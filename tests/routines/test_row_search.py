"""A replay finds its row on another page of a list, and anywhere in a virtual list."""

from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.servers import Response

ROUTINE = """version = 1
name = "Open"
channel = "browser_use"
answer = "{{owed}} {{opened}}"
parameters.customer = {{ default = "Customer 1" }}

[[steps]]
do = "navigate"
url = "{url}/?page=3"

[[steps]]
do = "read"
into = "owed"
at = {{ row = ["{{customer}}"], column = "Owes" }}

[[steps]]
do = "navigate"
url = "{url}/?page=1"

[[steps]]
do = "click"
on = {{ role = "button", name = "Open", row = ["{{customer}}"] }}

[[steps]]
do = "read"
into = "opened"
at.line = "Opened {{opened}}"
"""
ROW = """<tr style=height:30px><td>Customer {0}<td>{0}0
    <td><button onclick="note.textContent = 'Opened {0}'">Open</button>"""
HEADER = "<thead><tr><th>Name<th>Owes<th>Action</thead>"
VIRTUAL_PAGE = f"""<p id=note></p><div id=area style="height:300px;overflow:auto"><div style=height:3000px>
    <table id=grid style=position:relative cellspacing=0>{HEADER}<tbody id=rows></table></div></div><script>
    (area.onscroll = () => {{
        const first = Math.min(Math.floor(area.scrollTop / 30), 88)
        grid.style.top = first * 30 + 'px'
        rows.innerHTML = Array.from({{length: 12}}, (_, i) => `{ROW.format("${first + i + 1}")}`).join('')
    }})()</script>"""


def render_page(handler):
    page = int(parse_qs(urlsplit(handler.path).query)["page"][0])
    rows = "".join(ROW.format(number) for number in range(page * 5 - 4, page * 5 + 1))
    links = f'<a href="?page={page - 1}" rel=prev>Previous</a> ' * (page > 1)
    links += f'<a href="?page={page + 1}" rel=next>Next</a>' * (page < 3)
    return Response(f"<!doctype html><p id=note></p><table>{HEADER}{rows}</table><nav>{links}</nav>")


@pytest.fixture
def routine(app, site, import_routine):
    app.post("agent/grants", kind="address", place=site.url)
    return import_routine(ROUTINE.format(url=site.url))


def test_row_is_found_on_a_later_or_earlier_page(site, routine):
    site.add_page("/", render_page)
    assert routine.replay_for_result(customer="Customer 7") == "70 7"
    error = routine.replay_for_error(customer="Customer 16")
    assert "step 2 of 5" in error and "none of the list's 15 rows" in error and "Found: Page" in error


def test_row_is_found_in_a_virtual_list(site, routine):
    site.add_page("/", VIRTUAL_PAGE)
    assert routine.replay_for_result(customer="Customer 57") == "570 57"
