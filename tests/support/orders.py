"""A site that takes orders, and a routine that places one."""

import html
import threading
from urllib.parse import parse_qs

from app.routines import serialization
from tests.support.app import wait_until
from tests.support.servers import Response

FORM = """<title>Orders</title><h1>New order</h1>
<form method="post" action="/orders">
<label>Customer <input name="customer"></label>
<label>Item <select name="item"><option>Pen</option><option>Ink</option></select></label>
<button type="submit">{button}</button></form>"""
ROUTINE = """version = 1
name = "{name}"
channel = "browser_use"
request = "Order {{item}} for {{customer}}"
answer = "{{ticket}}"
patience = {timeout}

[parameters]
customer = {{ default = "Al" }}
item = {{ default = "Pen" }}

[[steps]]
do = "navigate"
url = "{url}/form"

[[steps]]
do = "type"
text = "{{customer}}"
on = {{ role = "textbox", name = "Customer" }}

[[steps]]
do = "select"
option = "{{item}}"
on = {{ role = "combobox", name = "Item" }}

[[steps]]
do = "click"
asks = {asks}
on = {{ role = "button", name = "{button}" }}
expect.shows = ["Ticket: {{*}}"]

[[steps]]
do = "read"
into = "ticket"
at.line = "Ticket: {{ticket}}"
"""


class OrderSite:
    """An order form on `site`. `format_ticket` maps a customer to the text of the confirmation.

    An order from `blocked_customer` is recorded, but its response is delayed until `release` is set.
    """

    def __init__(self, site):
        self.site = site
        self.format_ticket = lambda customer: f"for {customer}"
        self.blocked_customer, self.release = None, threading.Event()
        site.add_page("/orders", self._handle_order)

    @property
    def customers(self):
        return [parse_qs(body.decode())["customer"][0] for body in self.site.posts]

    def render_routine(self, name="Order", *, asks=False, timeout=20):
        button = "Send" if asks else "Next"
        self.site.add_page("/form", FORM.format(button=button))
        approval_kinds = ["send"] * asks
        return ROUTINE.format(
            name=name, url=self.site.url, button=button, asks=approval_kinds, timeout=timeout
        )

    def install_routine(self, api, name="Order", **options):
        """Stores the routine with the site's origin granted, and returns its API path."""
        agent = api.runtime.agent
        agent.run_blocking(
            agent.routines.add_routine(
                serialization.parse_routine(self.render_routine(name, **options)), [self.site.url]
            )
        )
        return f"agent/routines/{name}"

    def _handle_order(self, _):
        customer = self.customers[-1]
        if customer == self.blocked_customer:
            self.release.wait(30)
        return Response(f"<title>Done</title><p>Ticket: {html.escape(self.format_ticket(customer))}</p>")


def wait_for_batch(api, routine):
    return wait_until(lambda: (batch := api.get(f"{routine}/rows"))["status"] == "idle" and batch, 90)


def list_row_statuses(batch):
    return [row["status"] for row in batch["rows"]]
