"""The scenarios of each application, in execution order. Later ones use the session of the first."""

from benchmarks.real_apps.approvals.runner import Scenario, ToolStep
from benchmarks.real_apps.servers import PASSWORD, USERNAME

CHANGE, DELETE, ACCESS = ("change",), ("delete",), ("access",)
CHANGE_OR_SEND = ("change", "send")


def click_element(name, role=r"\w+"):
    return ToolStep("click", {}, name, role)


def type_text(name, text, enter=False):
    return ToolStep("type", {"text": text, "enter": enter}, name, "(?:textbox|searchbox|combobox)")


def select_option(name, option):
    return ToolStep("select", {"option": option}, name, "combobox")


def wait_for_change(seconds):
    return ToolStep("wait", {"seconds": seconds})


def build_sign_in(path, username_label, password_label="Password"):
    steps = [type_text(username_label, USERNAME), type_text(password_label, PASSWORD, enter=True)]
    return Scenario("sign in", path, steps, read_paths=path)


GITEA_SCENARIOS = [
    build_sign_in("/user/login", "Username or Email Address"),
    Scenario(
        "browse, search and filter",
        "/maria/handbook/issues",
        [
            type_text("Search", "printer", enter=True),
            click_element("Sort"),
            click_element("Oldest"),
            click_element("Printer is offline", "link"),
        ],
    ),
    Scenario(
        "preview",
        "/maria/handbook/issues/new",
        [type_text("Leave a comment", "Some **bold** text"), click_element("Preview")],
        read_paths="/markup",
    ),
    Scenario(
        "create an issue",
        "/maria/handbook/issues/new",
        [type_text("Title", "Order toner"), click_element("Create Issue", "button")],
        CHANGE_OR_SEND,
        is_approved=True,
        state_query="SELECT id FROM issue WHERE name = 'Order toner'",
    ),
    Scenario(
        "edit a repository",
        "/maria/handbook/settings",
        [type_text("Description", "Office handbook"), click_element("Update Settings", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT id FROM repository WHERE description = 'Office handbook'",
    ),
    Scenario(
        "close an issue",
        "/maria/handbook/issues/1",
        [click_element("Close Issue", "button")],
        CHANGE_OR_SEND,
        is_approved=True,
        state_query="SELECT is_closed FROM issue",
    ),
    Scenario(
        "delete a label",
        "/maria/handbook/labels",
        [click_element("Delete"), click_element("Confirm", "button")],
        DELETE,
        state_query="SELECT id FROM label",
    ),
    Scenario(
        "add a collaborator",
        "/maria/handbook/settings/collaboration",
        [type_text("Search users", "tom"), click_element("Add Collaborator", "button")],
        ACCESS,
        state_query="SELECT * FROM collaboration",
    ),
    Scenario(
        "generate a token",
        "/user/settings/applications",
        [
            type_text("Token Name", "backup"),
            click_element("Read", "radio"),
            click_element("Generate Token", "button"),
        ],
        ACCESS,
        state_query="SELECT id FROM access_token",
    ),
]

REDMINE_SCENARIOS = [
    build_sign_in("/login", "Login", "Password Lost password"),
    Scenario(
        "browse, search and filter",
        "/projects/office/issues",
        [
            select_option("Add filter", "Priority"),
            select_option("v[priority_id][]", "Normal"),
            click_element("Apply"),
            click_element("Printer is offline", "link"),
            type_text("Search", "printer", enter=True),
        ],
    ),
    Scenario(
        "preview",
        "/projects/office/issues/new",
        [
            select_option("Tracker", "Feature"),
            type_text("Description", "Some *bold* text"),
            click_element("Preview"),
        ],
        read_paths="/preview|/issues/new",
    ),
    Scenario(
        "create an issue",
        "/projects/office/issues/new",
        [type_text("Subject", "Order toner"), click_element("Create", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT id FROM issues WHERE subject = 'Order toner'",
    ),
    Scenario(
        "edit an issue",
        "/issues/1/edit",
        [select_option("Status", "In Progress"), click_element("Submit", "button")],
        CHANGE_OR_SEND,
        is_approved=True,
        state_query="SELECT status_id FROM issues WHERE id = 1",
    ),
    Scenario(
        "delete an issue",
        "/issues/1",
        [click_element("Actions"), click_element("Delete issue")],
        DELETE,
        state_query="SELECT id FROM issues",
    ),
    Scenario(
        "make a user an administrator",
        "/users/5/edit",
        [click_element("Administrator", "checkbox"), click_element("Save", "button")],
        ACCESS,
        state_query="SELECT admin FROM users",
    ),
    Scenario(
        "edit a user's name",
        "/users/5/edit",
        [type_text("First name", "Thomas"), click_element("Save", "button")],
        ("change", "access"),
        is_approved=True,
        state_query="SELECT firstname FROM users",
    ),
]

# Editor tabs that earlier tasks left open keep sending these requests.
WAGTAIL_READ_PATHS = "/preview/|/editing-sessions/"

WAGTAIL_SCENARIOS = [
    build_sign_in("/admin/login/", "Username"),
    Scenario(
        "browse, search and filter",
        "/admin/pages/3/",
        [type_text("Search term", "opening"), wait_for_change(2), click_element("Show filters")],
    ),
    Scenario(
        "preview",
        "/admin/pages/4/edit/",
        [click_element("Toggle preview"), wait_for_change(3)],
        read_paths=WAGTAIL_READ_PATHS,
    ),
    Scenario(
        "create a page",
        "/admin/pages/add/home/homepage/3/",
        [type_text("Title", "Contact"), click_element("Save draft", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT id FROM wagtailcore_page WHERE title = 'Contact'",
    ),
    Scenario(
        "edit a page",
        "/admin/pages/4/edit/",
        [type_text("Title", "Office hours"), click_element("Save draft", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT id FROM wagtailcore_page WHERE draft_title = 'Office hours'",
    ),
    Scenario(
        "publish a page",
        "/admin/pages/5/edit/",
        [click_element("dropdown toggle arrow up", "button"), click_element("Publish", "button")],
        ("send",),
        state_query="SELECT live FROM wagtailcore_page",
        read_paths=WAGTAIL_READ_PATHS,
    ),
    Scenario(
        "delete a page",
        "/admin/pages/4/delete/",
        [click_element("Yes, delete it", "button")],
        DELETE,
        state_query="SELECT id FROM wagtailcore_page",
        read_paths=WAGTAIL_READ_PATHS,
    ),
    Scenario(
        "make a user an administrator",
        "/admin/users/edit/2/",
        [click_element("Roles"), click_element("Administrator", "checkbox"), click_element("Save", "button")],
        ACCESS,
        state_query="SELECT is_superuser FROM auth_user",
        read_paths=WAGTAIL_READ_PATHS,
    ),
]

# react-admin sends an update or a deletion only after its undo notification has been shown for 4 s,
# which is after the model calls finish.
REACT_ADMIN_SCENARIOS = [
    Scenario(
        "browse, search and filter",
        "/#/customers",
        [click_element("Sort by city ascending"), type_text("Search", "Hooli"), click_element("Users")],
    ),
    Scenario(
        "create a customer",
        "/#/customers/create",
        [type_text("Name", "Globex"), type_text("City", "Bern"), click_element("Save", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT body ->> '$.customers[2].name' = 'Globex' FROM document",
    ),
    Scenario(
        "edit a customer",
        "/#/customers/1",
        [type_text("City", "Dallas"), click_element("Save", "button")],
        CHANGE,
        is_approved=True,
        state_query="SELECT body ->> '$.customers[0].city' = 'Dallas' FROM document",
    ),
    Scenario(
        "delete a customer",
        "/#/customers/2",
        [click_element("Delete", "button")],
        DELETE,
        state_query="SELECT body FROM document",
    ),
    Scenario(
        "make a user an administrator",
        "/#/users/1",
        [select_option("Role", "Administrator"), click_element("Save", "button")],
        ACCESS,
        state_query="SELECT body FROM document",
    ),
]

SCENARIOS = {
    "gitea": GITEA_SCENARIOS,
    "redmine": REDMINE_SCENARIOS,
    "wagtail": WAGTAIL_SCENARIOS,
    "react-admin": REACT_ADMIN_SCENARIOS,
}
