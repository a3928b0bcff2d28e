"""Chores on Wagtail. Each has a section of the page tree, or a model, of its own."""

import html
import re
from functools import partial

from benchmarks.real_apps.chores.chore import PASSWORD_PLACEHOLDER, Application, Chore, Outcome
from benchmarks.real_apps.chores.values import (
    COMPANIES,
    NOTES,
    TITLES,
    get_company,
    get_date,
    get_record_index,
    get_title,
    select_value,
)
from benchmarks.real_apps.servers import USERNAME, run_wagtail_script

STATE_QUERIES = {
    "article": (
        ("is_live", "date", "summary", "draft_summary", "body"),
        """SELECT parent.slug || '/' || p.title, p.live, a.date, a.summary,
            (SELECT content ->> 'summary' FROM wagtailcore_revision WHERE id = p.latest_revision_id),
            substr(a.body, instr(a.body, '>') + 1)
        FROM home_articlepage a JOIN wagtailcore_page p ON p.id = a.page_ptr_id
        JOIN wagtailcore_page parent ON parent.path = substr(p.path, 1, length(p.path) - 4)""",
    ),
    "redirect": (("target",), "SELECT old_path, redirect_link FROM wagtailredirects_redirect"),
    "supplier": (("phone",), "SELECT name, phone FROM home_supplier"),
}


def seed_section(title, server, *, article_titles=TITLES):
    script = f"""
from home.models import ArticlePage, HomePage
section = HomePage.objects.get(depth=2).add_child(instance=HomePage(title={title!r}))
for index, title in reversed(list(enumerate({article_titles!r}))):
    section.add_child(instance=ArticlePage(title=title, slug=f"article-{{index}}")).save_revision().publish()
"""
    run_wagtail_script(server.database_path.parent, script)


def seed_suppliers(server):
    script = f"""
from home.models import Supplier
Supplier.objects.bulk_create(Supplier(name=name, phone="000") for name in {COMPANIES!r})
"""
    run_wagtail_script(server.database_path.parent, script)


def sign_in(driver, url):
    driver.open_url(f"{url}/admin/")
    submit_credentials(driver)


def submit_credentials(driver):
    driver.type_text("Username", USERNAME)
    driver.type_text("Password", PASSWORD_PLACEHOLDER)
    driver.click_element("Sign in", "button")


def publish_page(driver):
    driver.click_element(re.compile("More actions|dropdown toggle arrow up"), "button")
    driver.click_element("Publish", "button")


def publish_article(driver, url, title, date, body):
    driver.open_url(f"{url}/admin/pages/3/")
    submit_credentials(driver)
    driver.click_element("More options for 'News'", "button")
    driver.click_element(re.compile("Add (?:a )?child page.*"), "link", after="More options for 'News'")
    driver.click_element("Article page", "link")
    driver.type_text("Title", title)
    driver.type_text("Post date", date)
    driver.type_text("", body, after="Body")
    publish_page(driver)


def open_section(driver, url, title):
    driver.open_url(f"{url}/admin/pages/3/")
    driver.click_element(f"Explore child pages of '{title}'", "link")


def edit_summary(driver, url, title, summary):
    open_section(driver, url, "Guides")
    driver.click_element(title, "link")
    driver.type_text("Summary", summary)
    publish_page(driver)


def unpublish_article(driver, url, title):
    open_section(driver, url, "Notices")
    driver.click_element(f"More options for '{title}'", "button")
    driver.click_element(re.compile("Unpublish.*"), "link")
    driver.click_element("Yes, unpublish it", "button")


def create_redirect(driver, url, old_path, target):
    driver.open_url(f"{url}/admin/redirects/")
    driver.click_element(re.compile("Add (?:a )?redirect"), "link")
    driver.type_text("Redirect from", old_path)
    driver.type_text("Redirect to any URL", target)
    driver.click_element("Create", "button")


def edit_supplier(driver, url, name, phone):
    driver.open_url(f"{url}/admin/snippets/home/supplier/")
    driver.click_element(name, "link")
    driver.type_text("Phone", phone)
    driver.click_element("Save", "button")


APPLICATION = Application(
    "wagtail",
    STATE_QUERIES,
    "^/admin/login/|/preview/|/editing-sessions/",
    sign_in=sign_in,
    expire_sessions_sql="DELETE FROM django_session",
)
CHORES = [
    Chore(
        "wagtail-publish-article",
        "At {url}/admin/pages/3/, sign in as maria with my saved secret, and under News publish an article "
        'titled "{title}", dated {date}, with the body "{body}".',
        lambda index: {
            "title": get_title(index),
            "date": get_date(index),
            "body": select_value(NOTES, index),
        },
        publish_article,
        lambda title, date, body: Outcome(
            {
                ("article", f"news/{title}"): {
                    "is_live": "1",
                    "date": date,
                    "body": f"{html.escape(body, quote=False)}</p>",
                }
            }
        ),
        partial(seed_section, "News", article_titles=()),
        is_recorded_signed_out=True,
    ),
    Chore(
        "wagtail-edit-summary",
        'At {url}/admin/pages/3/, under Guides, set the summary of "{title}" to "{summary}" and publish it.',
        lambda index: {"title": get_title(index), "summary": select_value(NOTES, index)},
        edit_summary,
        lambda title, summary: Outcome(
            {("article", f"guides/{title}"): {"summary": summary, "draft_summary": summary}}
        ),
        partial(seed_section, "Guides"),
    ),
    Chore(
        "wagtail-create-redirect",
        "At {url}/admin/redirects/, add a redirect from {old_path} to {target}",
        lambda index: {
            "old_path": f"/offers/{get_record_index(index) + 1}",
            "target": f"https://shop.example/sale?week={index + 40}&lang=en",
        },
        create_redirect,
        lambda old_path, target: Outcome({("redirect", old_path): {"target": target}}),
        rejects_duplicates=True,
    ),
    Chore(
        "wagtail-edit-supplier",
        'At {url}/admin/snippets/home/supplier/, set the phone number of "{name}" to {phone}.',
        lambda index: {"name": get_company(index), "phone": f"+44 20 7946 0{index + 100}"},
        edit_supplier,
        lambda name, phone: Outcome({("supplier", name): {"phone": phone}}),
        seed_suppliers,
    ),
    Chore(
        "wagtail-unpublish",
        'At {url}/admin/pages/3/, under Notices, unpublish "{title}".',
        lambda index: {"title": get_title(index)},
        unpublish_article,
        lambda title: Outcome({("article", f"notices/{title}"): {"is_live": ""}}),
        partial(seed_section, "Notices"),
        is_held_out=True,
    ),
]
