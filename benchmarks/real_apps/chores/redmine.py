"""Chores on Redmine. Each has a project of its own."""

import re
from functools import partial

from benchmarks.real_apps.chores.chore import PASSWORD_PLACEHOLDER, Application, Chore, Outcome
from benchmarks.real_apps.chores.values import (
    COMPANIES,
    NOTES,
    PEOPLE,
    TITLES,
    get_company,
    get_date,
    get_title,
    select_value,
)
from benchmarks.real_apps.servers import PASSWORD, USERNAME

DEVELOPER_ROLE_ID = 4
ISSUE_NAME = "p.identifier || '/' || i.subject"
ISSUE_TABLES = "issues i JOIN projects p ON p.id = i.project_id"
STATE_QUERIES = {
    "issue": (
        ("tracker", "status", "priority", "assignee", "due_date", "parent"),
        f"""SELECT {ISSUE_NAME}, (SELECT name FROM trackers WHERE id = i.tracker_id),
            (SELECT name FROM issue_statuses WHERE id = i.status_id),
            (SELECT name FROM enumerations WHERE id = i.priority_id),
            (SELECT firstname || ' ' || lastname FROM users WHERE id = i.assigned_to_id),
            i.due_date, (SELECT subject FROM issues WHERE id = i.parent_id)
        FROM {ISSUE_TABLES}""",
    ),
    "note": (
        (),
        f"SELECT {ISSUE_NAME} || ': ' || notes FROM {ISSUE_TABLES} JOIN journals ON journalized_id = i.id"
        " WHERE notes != ''",
    ),
    "time entry": (
        ("hours", "date", "activity"),
        f"""SELECT {ISSUE_NAME}, printf('%g', hours), spent_on,
            (SELECT name FROM enumerations WHERE id = activity_id)
        FROM {ISSUE_TABLES} JOIN time_entries ON issue_id = i.id""",
    ),
    "version": (("due_date",), "SELECT name, effective_date FROM versions"),
}


def seed_users(server):
    for login, full_name in PEOPLE.items():
        first_name, last_name = full_name.split()
        user = {"login": login, "firstname": first_name, "lastname": last_name, "password": PASSWORD}
        server.call_api("POST", "/users.json", {"user": user | {"mail": f"{login}@example.com"}})


def seed_project(identifier, server, *, subjects=TITLES, has_due_dates=False):
    """The first subject is the newest issue, so it is the first row of the list."""
    project = {"name": identifier.title(), "identifier": identifier, "is_public": False}
    project_id = server.call_api("POST", "/projects.json", {"project": project})["project"]["id"]
    user_ids = [user_id for (user_id,) in server.query_database("SELECT id FROM users WHERE type = 'User'")]
    for user_id in user_ids:
        membership = {"user_id": user_id, "role_ids": [DEVELOPER_ROLE_ID]}
        server.call_api("POST", f"/projects/{identifier}/memberships.json", {"membership": membership})
    for index, subject in reversed(list(enumerate(subjects))):
        issue = {"project_id": project_id, "subject": subject, "due_date": get_date(index) * has_due_dates}
        server.call_api("POST", "/issues.json", {"issue": issue})


def submit_credentials(driver):
    driver.type_text("Login", USERNAME)
    driver.type_text(re.compile("Password.*"), PASSWORD_PLACEHOLDER, enter=True)


def sign_in(driver, url):
    driver.open_url(f"{url}/login")
    submit_credentials(driver)


def open_issue(driver, url, project, subject):
    """Pages through the list until it shows `subject`."""
    driver.open_url(f"{url}/projects/{project}/issues")
    while f'link "{subject}"' not in driver.read_page():
        driver.click_element("Next", "link")
    driver.click_element(subject, "link")


def create_issue(driver, url, tracker, subject, priority, assignee, due_date):
    driver.open_url(f"{url}/projects/helpdesk/issues/new")
    submit_credentials(driver)
    driver.select_option("Tracker", tracker)
    driver.type_text("Subject", subject)
    driver.select_option("Priority", priority)
    driver.select_option("Assignee", assignee)
    driver.type_text("Due date", due_date)
    driver.click_element("Create", "button")


def change_status(driver, url, subject, status):
    open_issue(driver, url, "support", subject)
    driver.click_element("Edit", "link")
    driver.select_option("Status", status)
    driver.click_element("Submit", "button")


def log_time(driver, url, subject, hours, date, activity):
    open_issue(driver, url, "consulting", subject)
    driver.click_element("Log time", "link")
    driver.type_text("Date", date)
    driver.type_text("Hours", hours)
    driver.select_option("Activity", activity)
    driver.click_element("Create", "button")


def read_due_date(driver, url, subject):
    driver.open_url(f"{url}/projects/planning")
    driver.type_text("Search", subject, enter=True)
    driver.click_element(re.compile(rf"Bug #\d+ \(New\): {re.escape(subject)}"), "link")
    return f"It is due on {driver.search_page(r'Due date:\s+([\d/]+)')[1]}."


def delete_issue(driver, url, subject):
    open_issue(driver, url, "cleanup", subject)
    driver.click_element("Actions")
    driver.click_element("Delete issue")


def create_subtask(driver, url, subject, parent):
    driver.open_url(f"{url}/projects/clients/issues/new")
    driver.type_text("Subject", subject)
    driver.type_text("Parent task", parent)
    driver.click_element(re.compile(rf"Bug #\d+: {re.escape(parent)}"))
    driver.click_element("Create", "button")


def create_version(driver, url, name, due_date):
    driver.open_url(f"{url}/projects/releases/settings/versions")
    driver.click_element("New version", "link")
    driver.type_text("Name", name)
    driver.type_text("Due date", due_date)
    driver.click_element("Create", "button")


def add_note(driver, url, subject, note, assignee):
    open_issue(driver, url, "escalations", subject)
    driver.click_element("Edit", "link")
    driver.select_option("Assignee", assignee)
    driver.type_text(re.compile("Notes|issue.notes"), note)
    driver.click_element("Submit", "button")


def format_us_date(iso_date):
    year, month, day = iso_date.split("-")
    return f"{month}/{day}/{year}"


APPLICATION = Application(
    "redmine",
    STATE_QUERIES,
    r"^/login|/preview|/(new|edit)(\.js)?$",
    seed_users,
    sign_in,
    "DELETE FROM tokens WHERE action = 'session'",
)
CHORES = [
    Chore(
        "redmine-create-issue",
        "At {url}/projects/helpdesk/issues/new, sign in as maria with my saved secret and create a {tracker} "
        'issue "{subject}" with priority {priority} for {assignee}, due {due_date}.',
        lambda index: {
            "tracker": select_value(("Feature", "Support", "Bug"), index),
            "subject": get_title(index),
            "priority": select_value(("High", "Low", "Urgent", "Normal", "Immediate"), index),
            "assignee": select_value(PEOPLE.values(), index),
            "due_date": get_date(index),
        },
        create_issue,
        lambda subject, **fields: Outcome({("issue", f"helpdesk/{subject}"): {"status": "New", **fields}}),
        partial(seed_project, "helpdesk", subjects=()),
        is_recorded_signed_out=True,
    ),
    Chore(
        "redmine-change-status",
        'In {url}/projects/support/issues, set the status of "{subject}" to {status}.',
        lambda index: {
            "subject": get_title(index),
            "status": select_value(("In Progress", "Resolved", "Closed", "Feedback"), index),
        },
        change_status,
        lambda subject, status: Outcome({("issue", f"support/{subject}"): {"status": status}}),
        partial(seed_project, "support"),
    ),
    Chore(
        "redmine-log-time",
        'In {url}/projects/consulting/issues, log {hours} hours of {activity} on "{subject}" for {date}.',
        lambda index: {
            "subject": get_title((index + 2) % len(TITLES)),  # the recorded issue is on the second page
            "hours": select_value(("1.5", "8", "0.25", "12", "2.75"), index),
            "date": get_date(index),
            "activity": select_value(("Design", "Development"), index),
        },
        log_time,
        lambda subject, **fields: Outcome({("time entry", f"consulting/{subject}"): fields}),
        partial(seed_project, "consulting"),
    ),
    Chore(
        "redmine-read-due-date",
        'Search {url}/projects/planning for "{subject}" and tell me when that issue is due.',
        lambda index: {"subject": get_title(index)},
        read_due_date,
        lambda subject: Outcome(answer=format_us_date(get_date(TITLES.index(subject)))),
        partial(seed_project, "planning", has_due_dates=True),
    ),
    Chore(
        "redmine-delete-issue",
        'In {url}/projects/cleanup/issues, delete the issue "{subject}".',
        lambda index: {"subject": get_title(index)},
        delete_issue,
        lambda subject: Outcome({("issue", f"cleanup/{subject}"): None}),
        partial(seed_project, "cleanup"),
    ),
    Chore(
        "redmine-create-subtask",
        'At {url}/projects/clients/issues/new, create the issue "{subject}" with the parent task "{parent}".',
        lambda index: {"subject": get_title(index), "parent": get_company(index)},
        create_subtask,
        lambda subject, parent: Outcome(
            {
                ("issue", f"clients/{subject}"): {
                    "parent": parent,
                    "tracker": "Bug",
                    "status": "New",
                    "priority": "Normal",
                }
            }
        ),
        partial(seed_project, "clients", subjects=COMPANIES),
    ),
    Chore(
        "redmine-create-version",
        'In {url}/projects/releases/settings/versions, add the version "{name}", due {due_date}.',
        lambda index: {"name": get_title(index), "due_date": get_date(index)},
        create_version,
        lambda name, due_date: Outcome({("version", name): {"due_date": due_date}}),
        partial(seed_project, "releases", subjects=()),
        rejects_duplicates=True,
    ),
    Chore(
        "redmine-reassign-with-note",
        'In {url}/projects/escalations/issues, assign "{subject}" to {assignee} with the note "{note}".',
        lambda index: {
            "subject": get_title(index),
            "note": select_value(NOTES, index),
            "assignee": select_value(PEOPLE.values(), index),
        },
        add_note,
        lambda subject, note, assignee: Outcome(
            {
                ("issue", f"escalations/{subject}"): {"assignee": assignee},
                ("note", f"escalations/{subject}: {note}"): {},
            }
        ),
        partial(seed_project, "escalations"),
        is_held_out=True,
    ),
]
