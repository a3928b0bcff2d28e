"""Counts the model requests of Deskhand and browser-use, for a paged export and for a loop over tickets.

uv run python -m benchmarks.request_counts [--rows 1000] [--items 200]

Both models are scripted, and make no mistake. browser-use's model reads each list page once, puts as many
actions into a reply as it can, and writes no JavaScript.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from benchmarks import peers
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel, call, finish
from tests.support.servers import Server
from tests.support.tickets import TicketSite, start_comment_loop

PAGE_SIZE = 25
TIMEOUT_SECONDS = 1800
DONE = {"done": {"text": "Done.", "success": True}}
TICKET_ROW = re.compile(r"#(\d+)\s+\S+ />\s+(Waiting|Open)\s+\S+ />\s+(\$[\d,.]+)")


class BrowserUseModel(Server):
    """`get_actions(page_text)` returns the actions of a reply."""

    def __init__(self, get_actions):
        super().__init__()
        self._get_actions, self.request_count = get_actions, 0

    def handle_request(self, handler, body):
        self.request_count += 1
        prompt = "\n".join(message.get("content", "") for message in json.loads(body)["messages"])
        page_text = prompt.rpartition("<browser_state>")[2]
        peers.build_browser_use_reply(self._get_actions(page_text)).send(handler)


def count_browser_use_requests(site, get_actions, **options):
    with BrowserUseModel(get_actions) as model:
        options |= {"flash_mode": True, "use_vision": False}
        peers.run_browser_use(model, site.url, peers.ZERO_WAIT_OPTIONS, options)
        return model.request_count


def click_next_link(page_text):
    match = re.search(r"\[(\d+)\]<a[^>]*>\s+Next", page_text)
    return match and {"click": {"index": int(match[1])}}


def export_with_browser_use(site, directory):
    def get_actions(page_text):
        content = "\n".join(
            f'#{number},{status},"{cost}"' for number, status, cost in TICKET_ROW.findall(page_text)
        )
        if content in pages:  # the last page, which has been written
            return [DONE]
        write_file = {"write_file": {"file_name": "tickets.csv", "content": content, "append": bool(pages)}}
        pages.append(content)
        return [write_file, *filter(None, [click_next_link(page_text)])]

    pages = []
    request_count = count_browser_use_requests(site, get_actions, file_system_path=str(directory))
    return request_count, next(directory.rglob("tickets.csv"))


def comment_with_browser_use(site):
    def get_actions(page_text):
        if rows := TICKET_ROW.findall(page_text):
            pending_numbers.extend(number for number, status, _ in rows if status == "Waiting")
            if action := click_next_link(page_text):
                return [action]
        elif "Comment added" not in page_text:
            field, button = (int(re.search(rf"\[(\d+)\]<{tag}", page_text)[1]) for tag in ("input", "button"))
            return [{"input": {"index": field, "text": "Any news?"}}, {"click": {"index": button}}]
        if not pending_numbers:
            return [DONE]
        return [{"navigate": {"url": f"{site.url}/ticket?id={pending_numbers.pop(0)}"}}]

    pending_numbers = []
    return count_browser_use_requests(site, get_actions)


def get_request_count(api, task_id):
    return api.wait_for_status(task_id, "completed", timeout=TIMEOUT_SECONDS)["usage"]["requests"]


def export_with_deskhand(site, api, model, directory):
    model.step = lambda request: (
        finish() if request.reply_count else [call("extract_table", path="tickets.csv")]
    )
    task_id = api.submit_task(f"Save the list at {site.url} to tickets.csv")
    return get_request_count(api, task_id), directory / "tickets.csv"


def comment_with_deskhand(site, api, model):
    api.answer_request(task_id := start_comment_loop(api, model, site), approve=True)
    return get_request_count(api, task_id)


def verify_export(site, request_count, path):
    numbers = [int(number) for number in re.findall(r"#(\d+)", path.read_text(encoding="utf-8"))]
    assert numbers == list(site.statuses), f"{path} has the tickets {numbers}"
    return request_count


def verify_comments(site, request_count):
    expected_numbers = [number for number, status in site.statuses.items() if status == "Waiting"]
    assert site.commented_numbers == expected_numbers, f"the site has comments on {site.commented_numbers}"
    site.comments.clear()
    return request_count


def print_counts(label, own_count, peer_count):
    print(f"{label}: Deskhand {own_count} requests, browser-use {peer_count} ({peer_count / own_count:.1f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="the number of rows to export")
    parser.add_argument("--items", type=int, default=200, help="the number of tickets to comment on")
    options = parser.parse_args()
    peers.install_browser_use()
    with tempfile.TemporaryDirectory() as name, ScriptedModel() as model:
        directory = Path(name)
        config = f"[browser]\ndownloads = '{directory / 'downloads'}'"
        with launch_runtime(directory / "home", model, config) as api:
            api.enable_browser()
            with TicketSite(["Open"] * options.rows, PAGE_SIZE) as site:
                print_counts(
                    f"Export of {options.rows} rows, {PAGE_SIZE} to a page",
                    verify_export(site, *export_with_deskhand(site, api, model, directory / "downloads")),
                    verify_export(site, *export_with_browser_use(site, directory / "peer")),
                )
            with TicketSite(["Waiting", "Open"] * options.items, PAGE_SIZE) as site:
                print_counts(
                    f"Comment on {options.items} tickets",
                    verify_comments(site, comment_with_deskhand(site, api, model)),
                    verify_comments(site, comment_with_browser_use(site)),
                )


if __name__ == "__main__":
    main()
