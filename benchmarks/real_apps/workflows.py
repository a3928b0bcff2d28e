"""Whole chores: each is recorded once, and replayed with no model after its data has changed."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.real_apps.chores import gitea, react_admin, redmine
from benchmarks.real_apps.chores.chore import Application, Outcome
from benchmarks.real_apps.chores.values import CITIES, COMPANIES, TITLES, select_value
from benchmarks.real_apps.servers import launch_react_admin
from benchmarks.real_apps.verdicts import Verdict, classify_run, list_unexpected_changes
from benchmarks.real_apps.workspace import ChoreError

FEEDBACK_STATUS_ID = 4


@dataclass(frozen=True)
class Workflow:
    """`run(workspace, name)` records, keeps and replays it, and returns (verdict, detail)."""

    name: str
    application: Application
    run: Callable


def replay_workflow(workspace, name, parameters=None):
    task = workspace.run_routine(name, parameters or {})
    if task["status"] != "completed":
        raise ChoreError(task["error"])
    return task


def compare_values(actual, expected):
    if actual == expected:
        return Verdict.RIGHT, ""
    return Verdict.FALSELY_DONE, f"got {actual}, expected {expected}"


def create_issues(server, project, subjects, feedback_interval):
    """Every `feedback_interval`th issue gets the status Feedback, which a new issue cannot have."""
    for index, subject in enumerate(subjects):
        issue = server.call_api("POST", f"/projects/{project}/issues.json", {"issue": {"subject": subject}})
        if index % feedback_interval == 0:
            body = {"issue": {"status_id": FEEDBACK_STATUS_ID}}
            server.call_api("PUT", f"/issues/{issue['issue']['id']}.json", body)


def list_issues(server, project):
    return server.call_api("GET", f"/projects/{project}/issues.json", params={"limit": 100})["issues"]


def keep_export(workspace, name, url):
    """Keeps a task that saves the list at `url`. The file is deleted, so that a replay overwrites nothing."""

    def save_list(driver):
        driver.open_url(url)
        driver.perform_action("extract_table", path=f"{name}.csv")

    task = workspace.record_task(f"Save the whole list at {url} to {name}.csv", save_list)
    workspace.keep_task(task, name)
    (path := workspace.download_directory / f"{name}.csv").unlink()
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def run_paged_export(workspace, name):
    server = workspace.server
    redmine.seed_project("export", server)
    path = keep_export(workspace, name, f"{workspace.url}/projects/export/issues")
    server.call_api("DELETE", f"/issues/{list_issues(server, 'export')[3]['id']}.json")
    create_issues(server, "export", COMPANIES, 4)
    replay_workflow(workspace, name)
    return compare_values(
        [(row.get("#"), row.get("Subject"), row.get("Status")) for row in read_rows(path)],
        [
            (str(issue["id"]), issue["subject"], issue["status"]["name"])
            for issue in list_issues(server, "export")
        ],
    )


def run_conditional_update(workspace, name):
    """Each updated issue leaves the list, and the replay's matches are on two pages."""
    server, url = workspace.server, f"{workspace.url}/projects/waiting/issues"

    def close_matching_issues(driver):
        driver.open_url(url)
        subjects = re.findall(r"^\|.*\| Feedback \| Normal \| (.+?) \|", driver.read_page(), re.M)
        for index, subject in enumerate(subjects):
            if index:
                driver.open_url(url)
            driver.click_element(subject, "link")
            driver.click_element("Edit", "link")
            driver.select_option("Status", "Closed")
            driver.click_element("Submit", "button")

    redmine.seed_project("waiting", server, subjects=())
    create_issues(server, "waiting", COMPANIES[:9], 3)
    request = f"In {url}, set every issue whose status is Feedback to Closed."
    workspace.keep_task(workspace.record_task(request, close_matching_issues), name)
    create_issues(server, "waiting", TITLES, 5)
    subjects = [
        issue["subject"] for issue in list_issues(server, "waiting") if issue["status"]["name"] == "Feedback"
    ]
    assert subjects, "no issue has the status Feedback"
    outcome = Outcome({("issue", f"waiting/{subject}"): {"status": "Closed"} for subject in subjects})
    before, task = workspace.read_state(), replay_workflow(workspace, name)
    if changes := list_unexpected_changes(before, after := workspace.read_state(), [outcome]):
        return Verdict.WRONG, "; ".join(changes)
    return classify_run(outcome, before, after, "done", task["result"])


def attach_files(server, issue_id, filenames):
    """Returns the content of each file, by name."""
    contents = {filename: f"%PDF-1.4 {filename}".encode() for filename in filenames}
    for filename, content in contents.items():
        options = {"content": content, "headers": {"Content-Type": "application/octet-stream"}}
        upload = server.call_api("POST", "/uploads.json", params={"filename": filename}, **options)["upload"]
        server.call_api(
            "PUT", f"/issues/{issue_id}.json", {"issue": {"uploads": [upload | {"filename": filename}]}}
        )
    return contents


def run_attachment_downloads(workspace, name):
    server, directory = workspace.server, workspace.download_directory

    def download_attachments(driver):
        driver.open_url(f"{workspace.url}/issues/{issue_id}")
        # Each row has two links with the file's name: a preview, and then the download icon.
        for ref in re.findall(r'^\[(\d+)\] link ".+\.pdf"\n\[\d+\] link "Delete"', driver.read_page(), re.M):
            driver.perform_action("click", ref=int(ref))

    redmine.seed_project("invoices", server, subjects=["Invoices to pay"])
    issue_id = list_issues(server, "invoices")[0]["id"]
    attach_files(server, issue_id, ["Invoice 1.pdf", "Invoice 2.pdf", "Credit note.pdf"])
    request = f"Download every attachment of {workspace.url}/issues/{issue_id}"
    workspace.keep_task(workspace.record_task(request, download_attachments), name)
    for attachment in server.call_api("GET", f"/issues/{issue_id}.json?include=attachments")["issue"][
        "attachments"
    ]:
        server.call_api("DELETE", f"/attachments/{attachment['id']}.json")
    filenames = [
        "Invoice 10.pdf",
        "Invoice 100.pdf",
        "Müller & Söhne.pdf",
        "Q1 (final).pdf",
        "2031-03.v2.pdf",
    ]
    contents, old_paths = attach_files(server, issue_id, filenames), set(directory.iterdir())
    replay_workflow(workspace, name)
    return compare_values(
        {path.name: path.read_bytes() for path in set(directory.iterdir()) - old_paths}, contents
    )


def run_copy_between_applications(workspace, name):
    """One routine exports react-admin's customers, and its file is the input of a batch on Gitea."""
    chore = next(chore for chore in gitea.CHORES if chore.name == "gitea-create-label")
    kept = workspace.keep_chore(chore)
    (source_directory := workspace.directory / "source").mkdir()
    with launch_react_admin(source_directory) as source:
        react_admin.seed_resource("contacts", source)
        path = keep_export(workspace, name, f"{source.url}/#/contacts")
        for index, contact in enumerate(source.call_api("GET", "/contacts")):
            if index == 0 or index > 12:  # the first name is the label that was recorded
                source.call_api("DELETE", f"/contacts/{contact['id']}")
            else:
                source.call_api("PATCH", f"/contacts/{contact['id']}", {"city": select_value(CITIES, index)})
        replay_workflow(workspace, name)
        rows = [
            {"name": row["name"], "description": row["city"]} for row in source.call_api("GET", "/contacts")
        ]
    columns = kept.build_parameters({"name": "Name", "description": "City"})
    failures = [
        result
        for result in workspace.run_file(kept, path, rows, columns)
        if result.verdict is not Verdict.RIGHT
    ]
    return (failures[-1].verdict, failures[-1].detail) if failures else (Verdict.RIGHT, "")


WORKFLOWS = [
    Workflow("paged-export", redmine.APPLICATION, run_paged_export),
    Workflow("conditional-update", redmine.APPLICATION, run_conditional_update),
    Workflow("attachment-downloads", redmine.APPLICATION, run_attachment_downloads),
    Workflow("copy-between-applications", gitea.APPLICATION, run_copy_between_applications),
]
