"""Pages with lists, in each way that a site can offer more rows."""

import csv
import json
from urllib.parse import parse_qs, urlsplit

from tests.support.servers import Response

HEADINGS = ["Code", "Name"]


def build_records(count):
    return [[f"{number:05}", f"Customer {number}"] for number in range(1, count + 1)]


def render_table(records, headings=HEADINGS):
    header = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{text}</td>' for text in record)}</tr>" for record in records)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def serve_pages(records, render_pager, page_size=3, render_list=render_table):
    """Return a handler for `?page=N`. `render_pager` takes the page's number and the number of pages."""

    def render_page(handler):
        number = int(parse_qs(urlsplit(handler.path).query).get("page", [1])[0])
        rows = records[(number - 1) * page_size : number * page_size]
        page_count = -(-len(records) // page_size)
        return Response(
            f"<!doctype html><h1>Customers</h1>{render_list(rows)}{render_pager(number, page_count)}"
        )

    return render_page


def render_next_link(number, page_count):
    return f"<a rel=next href='?page={number + 1}'>Onward</a>" * (number < page_count)


def render_script_page(records, html, script):
    """`script` has `records`, `body` (the table's), and `render(rows)`, which returns their HTML."""
    return f"""{render_table([])}{html}<script>const records = {json.dumps(records)};
        const body = document.querySelector('tbody');
        const render = rows => rows.map(row => `<tr><td>${{row.join('<td>')}}`).join(''); {script}</script>"""


def render_virtual_grid(records, *, is_indexed):
    """The grid reuses a pool of row elements, so their order in the document is not the visual one."""
    return f"""<div role=grid {f"aria-rowcount={len(records) + 1}" * is_indexed}>
        <div role=row><b role=columnheader>Code</b> <b role=columnheader>Name</b></div>
        <div id=view style='height:200px;overflow:auto'>
        <div id=pool style='position:relative;height:{len(records) * 20}px'></div></div></div>
        <script>const records = {json.dumps(records)};
        pool.innerHTML = '<div role=row style="position:absolute;height:20px"></div>'.repeat(14);
        (view.onscroll = () => {{
          const first = Math.min(Math.floor(view.scrollTop / 20), records.length - 14);
          for (let index = first; index < first + 14; index++) {{
            const row = pool.children[index % 14];
            row.style.top = index * 20 + 'px';
            if ({int(is_indexed)}) row.ariaRowIndex = index + 2;
            row.innerHTML = records[index].map(text => `<span role=gridcell>${{text}}</span>`).join(' ');
          }}
        }})()</script>"""


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))
