"""Compares the time of extract_table with the time of only loading the same pages.

uv run python -m benchmarks.tables [--rows 10000] [--page-size 100] [--latency 0]

The baseline is plain Playwright on the same browser: it opens each page's URL and waits for its load event.
"""

import argparse
import math
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from openpyxl import load_workbook
from playwright.sync_api import sync_playwright

from app.screens.browser.executable import find_installed_browser
from benchmarks.peers import BROWSER_ARGUMENTS
from tests.support.app import ScriptedTaskDriver, launch_runtime
from tests.support.lists import read_csv, render_next_link, render_table, serve_pages
from tests.support.model import ScriptedModel
from tests.support.servers import Site

HEADINGS = ["Code", "Customer", "City", "Amount", "Due", "Status"]
TARGET_RATIO = 1.5


def build_records(count):
    return [
        [f"{n:06}", f"Customer {n}", f"City {n % 97}", f"{n * 1.37:.2f}", f"2027-01-{n % 28 + 1:02}", "Open"]
        for n in range(count)
    ]


def measure_loading(url, page_count):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_installed_browser(), args=BROWSER_ARGUMENTS)
        page = browser.new_page()
        page.goto(url)
        start_time = time.perf_counter()
        for number in range(1, page_count + 1):
            page.goto(f"{url}?page={number}")
        return time.perf_counter() - start_time


def measure_export(api, model, url, path, records):
    driver = ScriptedTaskDriver(api, model, f"Export {url} to {path.name}")
    driver.call_tool("navigate", url=url)
    start_time = time.perf_counter()
    output = driver.call_tool("extract_table", path=str(path))
    seconds = time.perf_counter() - start_time
    driver.finish_task()
    if path.suffix == ".csv":
        rows = read_csv(path)
    else:
        rows = [list(row) for row in load_workbook(path).active.iter_rows(values_only=True)]
    assert rows == [HEADINGS, *records], output
    path.unlink()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--page-size", type=int, default=100)
    parser.add_argument("--latency", type=float, default=0, help="the server's seconds for each page")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        Site() as site,
        ScriptedModel() as model,
        launch_runtime(Path(directory, "home"), model, f"[browser]\ndownloads = '{directory}/out'") as api,
    ):
        api.enable_browser()
        print(f"Medians of {options.repeats}. The target ratio is at most {TARGET_RATIO}.")
        print("| Rows | Format | Loading, s | Export, s | Ratio | ms per row |\n|---|---|---|---|---|---|")
        for row_count in (options.rows // 4, options.rows // 2, options.rows):
            records = build_records(row_count)
            render_page = serve_pages(
                records, render_next_link, options.page_size, lambda rows: render_table(rows, HEADINGS)
            )
            url = site.add_page(
                f"/{row_count}",
                lambda request, render=render_page: replace(render(request), delay=options.latency),
            )
            page_count = math.ceil(row_count / options.page_size)
            loading_seconds = statistics.median(
                measure_loading(url, page_count) for _ in range(options.repeats)
            )
            for suffix in ("csv", "xlsx") if row_count == options.rows else ("csv",):
                path = Path(directory, "out", f"export.{suffix}")
                seconds = statistics.median(
                    measure_export(api, model, url, path, records) for _ in range(options.repeats)
                )
                figures = f"{loading_seconds:.2f} | {seconds:.2f} | {seconds / loading_seconds:.2f}"
                print(
                    f"| {row_count} | {suffix} | {figures} | {seconds * 1000 / row_count:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
