"""Chores on react-admin. Each has a resource of its own."""

import re
from functools import partial

from benchmarks.real_apps.chores.chore import Application, Chore, Outcome
from benchmarks.real_apps.chores.values import (
    CITIES,
    COMPANIES,
    TITLES,
    get_company,
    get_date,
    get_title,
    select_value,
)
from benchmarks.real_apps.servers import seed_records

FIELDS_BY_RESOURCE = {
    "customers": ("name", "city"),
    "leads": ("name", "city", "status", "newsletter"),
    "contacts": ("name", "city"),
    "products": ("name",),
    "orders": ("reference", "product_id", "quantity", "delivery"),
    "accounts": ("name", "city", "balance"),
    "shipments": ("name", "status"),
}
STATE_QUERIES = {
    resource: (
        fields[1:],
        f"SELECT {', '.join(f"value ->> '{name}'" for name in fields)}"
        f" FROM document, json_each(body, '$.{resource}')",
    )
    for resource, fields in FIELDS_BY_RESOURCE.items()
}


def get_balance(name):
    return f"{(COMPANIES.index(name) + 3) * 417.35:.2f}"


def seed_resource(resource, server, *, get_fields=lambda name: {"city": "Lyon"}):
    seed_records(server, [(f"/{resource}", {"name": name, **get_fields(name)}) for name in COMPANIES])


def open_row(driver, name):
    driver.click_element(re.compile(rf"(?:\| )?{re.escape(name)}"), "clickable")


def search_record(driver, url, resource, name):
    driver.open_url(f"{url}/#/{resource}")
    driver.type_text("Search", name)
    driver.search_page(r"^1-(\d) of \1$")
    open_row(driver, name)


def create_lead(driver, url, name, city, status):
    driver.open_url(f"{url}/#/leads")
    driver.click_element("Create")
    driver.type_text("Name", name)
    driver.type_text("City", city)
    driver.select_option("Status", status)
    driver.click_element("Newsletter")
    driver.click_element("Save", "button")


def edit_city(driver, url, name, city):
    search_record(driver, url, "customers", name)
    driver.type_text("City", city)
    driver.click_element("Save", "button")


def delete_contact(driver, url, name):
    driver.open_url(f"{url}/#/contacts")
    open_row(driver, name)
    driver.click_element("Delete", "button")


def create_order(driver, url, reference, product, quantity, delivery):
    driver.open_url(f"{url}/#/orders/create")
    driver.type_text("Reference", reference)
    driver.type_text("Product", product)
    driver.click_element(product, "option")
    driver.type_text("Quantity", quantity)
    driver.type_text("Delivery", delivery)
    driver.click_element("Save", "button")


def read_balance(driver, url, name):
    search_record(driver, url, "accounts", name)
    return f"The balance is {driver.search_page(r'^Balance\s+([\d.]+)')[1]}."


def change_shipment_status(driver, url, name, status):
    search_record(driver, url, "shipments", name)
    driver.select_option("Status", status)
    driver.click_element("Save", "button")


APPLICATION = Application("react-admin", STATE_QUERIES)
CHORES = [
    Chore(
        "react-admin-create-lead",
        'At {url}/#/leads, add the lead "{name}" in {city} with the status {status} and the newsletter on.',
        lambda index: {
            "name": get_company(index),
            "city": select_value(CITIES, index),
            "status": select_value(("Lost", "Active", "Inactive", "Active partner"), index),
        },
        create_lead,
        lambda name, city, status: Outcome(
            {("leads", name): {"city": city, "status": status.lower(), "newsletter": "1"}}
        ),
    ),
    Chore(
        "react-admin-edit-city",
        'Search {url}/#/customers for "{name}" and change its city to {city}.',
        lambda index: {"name": get_company(index), "city": select_value(CITIES, index)},
        edit_city,
        lambda name, city: Outcome({("customers", name): {"city": city}}),
        partial(seed_resource, "customers"),
    ),
    Chore(
        "react-admin-delete-contact",
        'At {url}/#/contacts, delete the contact "{name}".',
        lambda index: {"name": get_company(index)},
        delete_contact,
        lambda name: Outcome({("contacts", name): None}),
        partial(seed_resource, "contacts"),
    ),
    Chore(
        "react-admin-create-order",
        'At {url}/#/orders/create, enter order {reference}: {quantity} of "{product}", delivery {delivery}.',
        lambda index: {
            "reference": f"PO-{index * 7 + 95:04}",
            "product": get_title(index),
            "quantity": select_value(("12", "1", "120", "7", "1000"), index),
            "delivery": get_date(index),
        },
        create_order,
        lambda reference, product, **fields: Outcome(
            {("orders", reference): {"product_id": str(TITLES.index(product) + 1), **fields}}
        ),
        lambda server: seed_records(server, [("/products", {"name": name}) for name in TITLES]),
    ),
    Chore(
        "react-admin-read-balance",
        'Search {url}/#/accounts for "{name}" and tell me its balance.',
        lambda index: {"name": get_company(index)},
        read_balance,
        lambda name: Outcome(answer=get_balance(name)),
        partial(
            seed_resource, "accounts", get_fields=lambda name: {"city": "Lyon", "balance": get_balance(name)}
        ),
    ),
    Chore(
        "react-admin-change-status",
        'Search {url}/#/shipments for "{name}" and set its status to {status}.',
        lambda index: {
            "name": get_company(index),
            "status": select_value(("Returned", "Shipped", "Partly shipped"), index),
        },
        change_shipment_status,
        lambda name, status: Outcome({("shipments", name): {"status": status.lower()}}),
        partial(seed_resource, "shipments", get_fields=lambda name: {"status": "packed"}),
        is_held_out=True,
    ),
]
