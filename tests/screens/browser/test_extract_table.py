"""extract_table reads every kind of list, follows it to its end, and says when rows are missing."""

import itertools
import json

import pytest

from app.screens.browser import table_export
from tests.support.app import wait_until
from tests.support.lists import (
    HEADINGS,
    build_records,
    read_csv,
    render_next_link,
    render_script_page,
    render_table,
    render_virtual_grid,
    serve_pages,
)
from tests.support.model import call
from tests.support.servers import Response

RECORDS = build_records(8)
file_numbers = itertools.count()


@pytest.fixture
def output_path(shared_app):
    return shared_app.downloads / f"table {next(file_numbers)}.csv"


@pytest.fixture
def extract_rows(open_page, output_path):
    """Return a function that exports a page and returns the file's rows. Its `output` is the result."""

    def extract(page, **names):
        task = open_page(page)
        refs = {argument: task.find_ref(name) for argument, name in names.items()}
        extract.output = task.call_tool("extract_table", path=output_path.name, **refs)
        assert output_path.exists(), extract.output
        return read_csv(output_path)

    return extract


def render_numbers(number, page_count, digits="0123456789"):
    links = (
        f"<li><b>{digits[page]}</b>" if page == number else f"<li><a href='?page={page}'>{digits[page]}</a>"
        for page in range(1, page_count + 1)
    )
    return f"<ul>{''.join(links)}</ul>"


def render_client_pager(records, previous_label, next_label, delay_ms=0):
    return render_script_page(
        records,
        f"<p><span id=range></span> <button id=a>{previous_label}</button>"
        f"<button id=b>{next_label}</button></p>",
        f"""let start = 0; const show = () => {{ body.innerHTML = render(records.slice(start, start + 3));
            a.disabled = !start; b.disabled = start + 3 >= records.length;
            range.textContent = `${{start + 1}}-${{start + body.rows.length}} / ${{records.length}}` }};
        b.onclick = () => {{ start += 3; setTimeout(show, {delay_ms}) }}; show()""",
    )


def render_cards(records):
    cards = (
        f"<div class=card><p class=code>{code}</p><h3 class=name>{name}</h3><button>Buy</button></div>"
        for code, name in records
    )
    return f"<div class=cards>{''.join(cards)}</div>"


LOAD_MORE = """let count = 0; const load = () => {
    body.insertAdjacentHTML('beforeend', render(records.slice(count, count += 3)));
    if (count >= records.length) more.remove() }; load();"""
PAGED_LISTS = {
    "rel-next": serve_pages(RECORDS, render_next_link),
    "arabic-digits": serve_pages(RECORDS, lambda *page: render_numbers(*page, "٠١٢٣٤٥٦٧٨٩")),
    "next-url": serve_pages(
        RECORDS, lambda number, count: f"<a href='?page={number + 1}'>Ifuatayo</a>" * (number < count)
    ),
    "next-link-that-never-ends": serve_pages(
        RECORDS, lambda number, _: f"<a href='?page={number + 1}'>Next ›</a>"
    ),
    "wraps-around": serve_pages(
        RECORDS, lambda number, count: f"<a href='?page={number % count + 1}'>Weiter</a>"
    ),
    "cards-with-one-on-the-last-page": serve_pages(RECORDS, render_next_link, 7, render_cards),
    "disabled-pair": render_client_pager(RECORDS, "Iliyopita", "Ifuatayo"),
    "slow-timer": render_client_pager(RECORDS, "Previous", "Next", delay_ms=700),
    "load-more": render_script_page(
        RECORDS, "<button id=more>Mehr laden</button>", LOAD_MORE + "more.onclick = load"
    ),
    "lone-button-and-total": render_script_page(
        RECORDS, "<p>3 kati ya 8</p><button id=more>Pakia</button>", LOAD_MORE + "more.onclick = load"
    ),
    "endless-scroll": render_script_page(
        RECORDS,
        "<style>td { height: 500px }</style><div id=more>…</div>",
        LOAD_MORE
        + "new IntersectionObserver(([entry]) => entry.isIntersecting && setTimeout(load, 30)).observe(more)",
    ),
}


@pytest.mark.parametrize("kind", PAGED_LISTS)
def test_list_is_read_to_its_end(extract_rows, kind):
    assert extract_rows(PAGED_LISTS[kind]) == [HEADINGS, *RECORDS]
    assert "Saved 8 rows" in extract_rows.output
    assert "total" not in extract_rows.output
    assert "Customer 3" in extract_rows.output
    assert "Customer 8" not in extract_rows.output


@pytest.mark.parametrize("is_indexed", [True, False])
def test_virtual_rows_are_read_once_and_identical_ones_are_kept(extract_rows, is_indexed):
    records = [*build_records(10), *[["7", "Same"]] * 35, *build_records(10)]
    assert extract_rows(render_virtual_grid(records, is_indexed=is_indexed)) == [HEADINGS, *records]
    assert "total" not in extract_rows.output


@pytest.mark.parametrize("render_pager", [render_numbers, render_next_link])
def test_identical_pages_are_kept(extract_rows, render_pager):
    records = [["7", "Same"]] * 8
    assert extract_rows(serve_pages(records, render_pager)) == [HEADINGS, *records]


def test_page_number_that_advances_without_its_rows_does_not_double_them(extract_rows):
    pager = "<p><button id=a aria-current=page>1</button><button id=b>2</button></p>"
    script = "<script>b.onclick = () => { a.ariaCurrent = null; b.ariaCurrent = 'page' }</script>"
    assert extract_rows(render_table(RECORDS) + pager + script) == [HEADINGS, *RECORDS]
    assert "The list is incomplete" in extract_rows.output


def test_export_starts_at_the_first_page(start_task, site, output_path):
    task = start_task(f"Use {site.url}")
    task.call_tool("navigate", url=site.add_page("/", serve_pages(RECORDS, render_numbers)) + "?page=3")
    task.call_tool("extract_table", path=output_path.name)
    assert read_csv(output_path) == [HEADINGS, *RECORDS]


def test_unidentified_button_is_clicked_only_as_next_ref(extract_rows, output_path):
    page = render_script_page(RECORDS, "<button id=more>Pakia</button>", LOAD_MORE + "more.onclick = load")
    assert extract_rows(page) == [HEADINGS, *RECORDS[:3]]
    assert 'If button "Pakia" loads more rows' in extract_rows.output
    output_path.unlink()
    assert extract_rows(page, next_ref="Pakia") == [HEADINGS, *RECORDS]


def test_merged_cells_links_icons_and_fields(extract_rows, site):
    page = """<table><thead><tr><th rowspan=2><input type=checkbox><th rowspan=2>Region<th colspan=2>Sales
        <th rowspan=2><button>Paid ▲</button><tr><th>Q1<th>Q2</thead>
        <tr><th colspan=5>Europe
        <tr><td><input type=checkbox><td rowspan=2><a href=/north>North</a>
            <td>1<span hidden>x</span><td>2<br>net
            <td><svg width=9 height=9><title>Paid</title></svg>
        <tr><td><input type=checkbox><td colspan=2>n/a<td><i></i>
            <span style='position:absolute;width:1px;height:1px;overflow:hidden'>Overdue</span>
        <tr hidden><td><td>Hidden<td>0<td>0<td>
        <tr><td><input type=checkbox><td>South <button>Edit</button><td><input value=007>
            <td><select><option>A<option selected>B</select><td><input type=checkbox checked>
        <tfoot><tr><td><td>Total<td>1<td>2<td></table>"""
    assert extract_rows(page) == [
        ["Region", "Sales / Q1", "Sales / Q2", "Paid", "Group", "Region URL"],
        ["North", "1", "2\nnet", "Paid", "Europe", f"{site.url}/north"],
        ["North", "n/a", "n/a", "Overdue", "Europe", f"{site.url}/north"],
        ["South", "007", "B", "yes", "Europe", ""],
    ]


def test_filters_in_headings_and_symbols_in_cells(extract_rows):
    page = """<style>.done::before { content: '✓' }</style>
        <table><tr><th>Name <div><input value=filter></div><th>State <select><option>All</select>
        <tr><td>Ann<td><span role=img aria-label=Paid>✅</span>
        <tr><td>Bob<td class=done><tr><td>Cy<td><b>-</b>
        </table>"""
    assert extract_rows(page) == [["Name", "State"], ["Ann", "Paid"], ["Bob", "✓"], ["Cy", "'-"]]


def test_bold_first_row_with_data_is_not_a_header(extract_rows):
    page = "<table><tr style='font-weight:bold'><td>Ann<td>3 May<tr><td>Bob<td>2 May</table>"
    assert extract_rows(page) == [["Column 1", "Column 2"], ["Ann", "3 May"], ["Bob", "2 May"]]


def test_cards_keep_their_fields_aligned(extract_rows, site):
    cards = [
        "<h3><a href=/a>Lamp</a></h3><span class=state-new>New</span><p><b>Price:</b> 10</p>"
        "<ul class=tags><li>red<li>tall</ul>",
        "<h3><a href=/b>Desk</a></h3><span class=state-used>Used</span><ul class=tags><li>oak</ul>",
        "<h3><a href=/c>Chair</a></h3><span class=state-new>New</span><p><b>Price:</b> 30</p>",
        "<h3><a href=/d>Shelf</a></h3><span class=state-new>New</span><p><b>Price:</b> 40</p>",
    ]
    menu = "".join(f"<li><a href=/m{number}>Menu {number}</a>" for number in range(30))
    columns = [f"<div class=col><article>{card}</article></div>" for card in cards]
    page = f"""<ul>{menu}</ul>
        <div><div class=row>{"".join(columns[:3])}</div><div class=row>{columns[3]}</div></div>"""
    assert extract_rows(page) == [
        ["Title", "State", "Price", "Tags", "Title URL"],
        ["Lamp", "New", "10", "red, tall", f"{site.url}/a"],
        ["Desk", "Used", "", "oak", f"{site.url}/b"],
        ["Chair", "New", "30", "", f"{site.url}/c"],
        ["Shelf", "New", "40", "", f"{site.url}/d"],
    ]


def test_table_built_of_divs(extract_rows):
    rows = "".join(f"<div class=line><div>{code}</div><div>{name}</div></div>" for code, name in RECORDS)
    page = f"""<style>.line, .top {{ display: grid; grid-template-columns: 200px 200px }}</style>
        <div class=top><div>Code</div><div>Name</div></div><div>{rows}</div>"""
    assert extract_rows(page) == [HEADINGS, *RECORDS]


def test_list_in_a_frame_of_another_site(extract_rows, site):
    site.add_page("/frame", PAGED_LISTS["disabled-pair"])
    page = f"<p style='height:2000px'></p><iframe src='{site.other_url}/frame' height=300></iframe>"
    assert extract_rows(page) == [HEADINGS, *RECORDS]


def test_list_in_a_closed_shadow_root(extract_rows):
    content = json.dumps(render_table(RECORDS))
    assert extract_rows(
        f"<div id=host></div><script>host.attachShadow({{mode: 'closed'}}).innerHTML = {content}</script>"
    ) == [HEADINGS, *RECORDS]


def test_ref_chooses_a_list_that_does_not_use_the_pager_of_another(extract_rows, site):
    small_table = render_table([["1", "<a href=#>Other</a>"], ["2", "Another"]])
    page = serve_pages(RECORDS, lambda *page: f"{render_next_link(*page)}<h2>Archive</h2>{small_table}")
    assert extract_rows(page, ref="Other") == [HEADINGS, ["1", "Other"], ["2", "Another"]]
    assert "/?page=2" not in site.hits


def test_next_link_may_have_any_path_but_does_not_lead_to_another_record(extract_rows, site):
    site.add_page("/after/x7", f"<h1>Invoice 5</h1>{render_table(RECORDS[3:])}<a href=/invoice/6>Next</a>")
    site.add_page("/invoice/6", f"<h1>Invoice 6</h1>{render_table([['9', 'Other']])}")
    first_page = f"<h1>Invoice 5</h1>{render_table(RECORDS[:3])}<a rel=next href=/after/x7>Onward</a>"
    assert extract_rows(first_page) == [HEADINGS, *RECORDS]


def test_different_total_is_reported(extract_rows):
    extract_rows(render_table(RECORDS) + "<p>Showing 1 to 8 of 1,057 entries</p>")
    assert "The page gives a total of 1057, but 8 rows were found." in extract_rows.output


def test_limit_is_reported(extract_rows, monkeypatch):
    monkeypatch.setattr(table_export, "MAX_ROWS", 6)
    assert extract_rows(PAGED_LISTS["rel-next"]) == [HEADINGS, *RECORDS[:6]]
    assert "stopped at its limit of 6 rows" in extract_rows.output


@pytest.mark.parametrize(
    ("response", "message"),
    [(Response("Oops", 500), "status 500"), (Response("<input type=password>"), "a page without the list")],
)
def test_page_that_fails_is_not_taken_for_the_end(extract_rows, response, message):
    page = PAGED_LISTS["rel-next"]
    assert len(extract_rows(lambda handler: response if "page=3" in handler.path else page(handler))) == 7
    assert "The list is incomplete" in extract_rows.output
    assert message in extract_rows.output


def test_paging_that_writes_asks_first(open_page, site, output_path):
    script = "more.onclick = () => fetch('/archive', {method: 'PUT'}).then(load, () => {})"
    task = open_page(render_script_page(RECORDS, "<button id=more>Load more</button>", LOAD_MORE + script))
    request, output = task.call_and_answer("extract_table", {"approve": False}, path=output_path.name)
    assert request["risk"] == "change"
    assert "The list is incomplete" in output
    assert not site.posts


def test_pause_and_stop_end_the_paging(open_page, site, shared_app, output_path):
    page = serve_pages(RECORDS, render_next_link)

    def pause_on_second_page(handler):
        if "page=2" in handler.path:
            shared_app.post(f"agent/tasks/{task.id}/pause")
        return page(handler)

    task = open_page(pause_on_second_page)
    task.send_calls(call("extract_table", path=output_path.name))
    wait_until(lambda: "6 rows" in shared_app.get_task(task.id)["activity"])
    shared_app.post(f"agent/tasks/{task.id}/cancel")
    shared_app.wait_for_status(task.id, "cancelled")
    assert "/?page=3" not in site.hits
    assert not output_path.exists()


def test_existing_file_is_replaced_only_after_a_question(open_page, shared_app, output_path):
    output_path.write_text("last week")
    task = open_page(render_table(RECORDS))
    request, _ = task.call_and_answer("extract_table", {"approve": False}, path=output_path.name)
    assert request["risk"] == "overwrite"
    assert output_path.read_text() == "last week"
    task.call_and_answer("extract_table", {"approve": True}, path=str(output_path))
    assert read_csv(output_path) == [HEADINGS, *RECORDS]


def test_bad_paths_and_a_page_without_a_list_are_refused(open_page, tmp_path, output_path):
    task = open_page("<h1>Welcome</h1><p>Nothing here.</p>")
    for path, message in {
        "../out.csv": 'cannot contain ".."',
        str(tmp_path / "out.csv"): "outside the granted folders",
        "/": "outside the granted folders",
        "out.txt": "must end in .csv or .xlsx",
        " ": "The path is empty",
        output_path.name: "The page has no table or list.",
    }.items():
        assert message in task.call_tool("extract_table", path=path)
    assert not output_path.exists()
