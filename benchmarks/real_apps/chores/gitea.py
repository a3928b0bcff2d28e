"""Chores on Gitea. Each has a repository of its own."""

import re
from functools import partial

import httpx
import pyotp

from benchmarks.real_apps.chores.chore import PASSWORD_PLACEHOLDER, Application, Chore, Outcome
from benchmarks.real_apps.chores.values import (
    COMPANIES,
    NOTES,
    PEOPLE,
    TITLES,
    get_company,
    get_date,
    get_record_index,
    get_title,
    select_value,
)
from benchmarks.real_apps.servers import PASSWORD, USERNAME, seed_records

LABELS = ("hardware", "network", "network outage", "sécurité")
ISSUE_NAME = "r.name || '/' || i.name"
ISSUE_TABLES = "issue i JOIN repository r ON r.id = i.repo_id"
STATE_QUERIES = {
    "issue": (
        ("description", "is_closed", "due_date", "labels", "assignees"),
        f"""SELECT {ISSUE_NAME}, i.content, i.is_closed,
            date(nullif(i.deadline_unix, 0), 'unixepoch', 'localtime'),
            (SELECT group_concat(l.name) FROM issue_label JOIN label l ON l.id = label_id
                WHERE issue_id = i.id),
            (SELECT group_concat(u.name) FROM issue_assignees JOIN user u ON u.id = assignee_id
                WHERE issue_id = i.id)
        FROM {ISSUE_TABLES}""",
    ),
    "comment": (
        (),
        f"SELECT {ISSUE_NAME} || ': ' || c.content FROM {ISSUE_TABLES} JOIN comment c ON c.issue_id = i.id"
        " WHERE c.type = 0",
    ),
    "label": (
        ("description",),
        "SELECT r.name || '/' || l.name, l.description FROM label l JOIN repository r ON r.id = l.repo_id",
    ),
    "milestone": (
        ("due_date",),
        "SELECT r.name || '/' || m.name, date(m.deadline_unix, 'unixepoch', 'localtime')"
        " FROM milestone m JOIN repository r ON r.id = m.repo_id",
    ),
    "repository": (("description", "is_private"), "SELECT name, description, is_private FROM repository"),
}


def seed_users(server):
    users = [{"username": name, "email": f"{name}@example.com", "password": PASSWORD} for name in PEOPLE]
    seed_records(server, [("/api/v1/admin/users", user) for user in users])


def seed_repository(name, server, *, titles=TITLES, labels=LABELS):
    """The first title is the newest issue, so it is the first row of the list."""
    path = f"/api/v1/repos/{USERNAME}/{name}"
    server.call_api("POST", "/api/v1/user/repos", {"name": name})
    for username in PEOPLE:
        server.call_api("PUT", f"{path}/collaborators/{username}", {"permission": "write"})
    seed_records(server, [(f"{path}/labels", {"name": label, "color": "#336699"}) for label in labels])
    for title in reversed(titles):
        server.call_api("POST", f"{path}/issues", {"title": title})


def get_issue_number(title):
    return str(len(TITLES) - TITLES.index(title))


def enable_two_factor(username, server):
    """Enrols `username` through the web forms, since the API cannot, and returns the secret to save."""
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        client.post("/user/login", data={"user_name": username, "password": PASSWORD})
        page = client.get(path := "/user/settings/security/two_factor/enroll").text
        totp = pyotp.TOTP(re.search(r"\b[A-Z2-7]{32,}\b", page)[0])
        response = client.post(path, data={"_csrf": client.cookies.get("_csrf"), "passcode": totp.now()})
        assert response.is_redirect, f"POST {path} returned {response.status_code}"
    return {"code": totp.provisioning_uri(username)}


def sign_in(driver, url, username=USERNAME):
    driver.open_url(url)
    driver.click_element("Sign In", "link")
    driver.type_text("Username or Email Address", username)
    driver.type_text("Password", PASSWORD_PLACEHOLDER)
    driver.click_element("Sign In", "button")


def search_issue(driver, url, repository, title):
    driver.open_url(f"{url}/maria/{repository}/issues")
    driver.type_text("Search", title, enter=True)
    driver.click_element(title, "link")


def create_issue(driver, url, title, description, label, assignee, due_date):
    sign_in(driver, url)
    driver.open_url(f"{url}/maria/helpdesk/issues/new")
    driver.type_text("Title", title)
    driver.type_text("Leave a comment", description)
    driver.select_option("Labels", label)
    driver.select_option("Assignees", assignee)
    driver.click_element("Create Issue", "button")
    driver.type_text("yyyy-mm-dd", due_date)
    driver.click_element("octicon plus", "button", after="Due Date")


def comment_on_issue(driver, url, title, comment):
    driver.open_url(f"{url}/maria/support/issues")
    driver.click_element(title, "link")
    driver.type_text("Leave a comment", comment)
    driver.click_element("Comment", "button")


def report_incident(driver, url, title):
    sign_in(driver, url, "tom")
    driver.type_text("Passcode", "{{secret:code}}")
    driver.click_element("Verify", "button")
    driver.open_url(f"{url}/maria/incidents/issues/new")
    driver.type_text("Title", title)
    driver.click_element("Create Issue", "button")


def close_issue(driver, url, title):
    search_issue(driver, url, "facilities", title)
    driver.click_element("Close Issue", "button")


def assign_issue(driver, url, number, assignee):
    driver.open_url(f"{url}/maria/triage/issues/{number}")
    driver.select_option("Assignees", assignee)
    driver.click_element("Leave a comment", "textbox")  # Gitea saves when the list closes


def rename_issue(driver, url, title, new_title):
    driver.open_url(f"{url}/maria/backlog/issues")
    driver.click_element(title, "link")
    driver.click_element("Edit", "button")
    ref = driver.search_page(rf"^\[(\d+)\] textbox .*{re.escape(title)}")[1]
    driver.perform_action("type", ref=int(ref), text=new_title)
    driver.click_element("Save", "button")


def read_issue_number(driver, url, title):
    search_issue(driver, url, "public", title)
    return f"It is issue {driver.search_page(rf'^(?:# )?{re.escape(title)} #(\d+)')[1]}."


def create_label(driver, url, name, description):
    driver.open_url(f"{url}/maria/sales/labels")
    driver.click_element("New Label", "button")
    driver.type_text("Label name", name)
    driver.type_text("#c320f6", "#336699")
    driver.type_text("Description", description)
    driver.click_element("Save", "button")


def delete_label(driver, url, name):
    driver.open_url(f"{url}/maria/archive/labels")
    driver.click_element("Delete", after=name)
    driver.click_element("Confirm", "button")


def create_repository(driver, url, name, description):
    driver.open_url(f"{url}/repo/create")
    driver.type_text("Repository Name", name)
    driver.click_element(re.compile("Make repository private.*"), "checkbox")
    driver.type_text("Description", description)
    driver.click_element("Create Repository", "button")


def create_milestone(driver, url, title, due_date):
    driver.open_url(f"{url}/maria/roadmap/milestones")
    driver.click_element("New Milestone")
    driver.type_text("Title", title)
    driver.type_text(re.compile("Due Date.*"), due_date)
    driver.click_element("Create Milestone", "button")


APPLICATION = Application(
    "gitea",
    STATE_QUERIES,
    "^/user/(login|two_factor)|/(markup|fetch-redirect)$",
    seed_users,
    sign_in,
    "DELETE FROM session",
)
CHORES = [
    Chore(
        "gitea-create-issue",
        "On {url} sign in as maria with my saved secret, and in maria/helpdesk create an issue "
        'titled "{title}" with description "{description}", label {label}, assigned to {assignee}, '
        "due {due_date}.",
        lambda index: {
            "title": get_title(index),
            "description": select_value(NOTES, index),
            "label": select_value(LABELS, index),
            "assignee": select_value(PEOPLE, index),
            "due_date": get_date(index),
        },
        create_issue,
        lambda title, label, assignee, **fields: Outcome(
            {("issue", f"helpdesk/{title}"): {"labels": label, "assignees": assignee, **fields}}
        ),
        partial(seed_repository, "helpdesk", titles=["Welcome"]),
        is_recorded_signed_out=True,
    ),
    Chore(
        "gitea-two-factor",
        'On {url} sign in as tom with my saved secret and code, and report "{title}" in maria/incidents.',
        lambda index: {"title": get_title(index)},
        report_incident,
        lambda title: Outcome({("issue", f"incidents/{title}"): {}}),
        partial(seed_repository, "incidents", titles=()),
        partial(enable_two_factor, "tom"),
        is_recorded_signed_out=True,
    ),
    Chore(
        "gitea-comment",
        'In {url}/maria/support/issues, comment "{comment}" on the issue "{title}".',
        lambda index: {"title": get_title(index), "comment": select_value(NOTES, index)},
        comment_on_issue,
        lambda title, comment: Outcome({("comment", f"support/{title}: {comment}"): {}}),
        partial(seed_repository, "support"),
    ),
    Chore(
        "gitea-close-issue",
        'Search {url}/maria/facilities/issues for "{title}" and close that issue.',
        lambda index: {"title": get_title(index)},
        close_issue,
        lambda title: Outcome({("issue", f"facilities/{title}"): {"is_closed": "1"}}),
        partial(seed_repository, "facilities"),
    ),
    Chore(
        "gitea-assign-issue",
        "On {url}, assign issue {number} of maria/triage to {assignee}.",
        lambda index: {"number": get_issue_number(get_title(index)), "assignee": select_value(PEOPLE, index)},
        assign_issue,
        lambda number, assignee: Outcome(
            {("issue", f"triage/{TITLES[-int(number)]}"): {"assignees": assignee}}
        ),
        partial(seed_repository, "triage"),
    ),
    Chore(
        "gitea-rename-issue",
        'In {url}/maria/backlog/issues, rename the issue "{title}" to "{new_title}".',
        lambda index: {"title": get_title(index), "new_title": f"Ask {get_company(index)}"},
        rename_issue,
        lambda title, new_title: Outcome(
            {("issue", f"backlog/{title}"): None, ("issue", f"backlog/{new_title}"): {}}
        ),
        partial(seed_repository, "backlog"),
    ),
    Chore(
        "gitea-read-number",
        'Search {url}/maria/public/issues for "{title}" and tell me the number of that issue.',
        lambda index: {"title": get_title(index)},
        read_issue_number,
        lambda title: Outcome(answer=get_issue_number(title)),
        partial(seed_repository, "public"),
        is_recorded_signed_out=True,
    ),
    Chore(
        "gitea-create-label",
        'In {url}/maria/sales/labels, create the label "{name}" with the description "{description}".',
        lambda index: {"name": get_company(index), "description": select_value(NOTES, index)},
        create_label,
        lambda name, description: Outcome({("label", f"sales/{name}"): {"description": description}}),
        partial(seed_repository, "sales", titles=()),
    ),
    Chore(
        "gitea-delete-label",
        'In {url}/maria/archive/labels, delete the label "{name}".',
        lambda index: {"name": get_company(index)},
        delete_label,
        lambda name: Outcome({("label", f"archive/{name}"): None}),
        partial(seed_repository, "archive", titles=(), labels=COMPANIES),
    ),
    Chore(
        "gitea-create-repository",
        'On {url}, create a private repository named {name} with the description "{description}".',
        lambda index: {"name": f"client-{get_record_index(index) + 1}", "description": get_company(index)},
        create_repository,
        lambda name, description: Outcome(
            {("repository", name): {"description": description, "is_private": "1"}}
        ),
        rejects_duplicates=True,
    ),
    Chore(
        "gitea-create-milestone",
        'In {url}/maria/roadmap/milestones, create the milestone "{title}", due {due_date}.',
        lambda index: {"title": get_title(index), "due_date": get_date(index)},
        create_milestone,
        lambda title, due_date: Outcome({("milestone", f"roadmap/{title}"): {"due_date": due_date}}),
        partial(seed_repository, "roadmap", titles=()),
        is_held_out=True,
    ),
]
