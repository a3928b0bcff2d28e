"""Test pages, a scenario for each, and seeded mutations of the pages.

Every control has a `data-k` key, which Deskhand never reads. The page logs each click and input under that
key, so the test verifies the actions independently of the status that the replay reports.
"""

import copy
import random
import re
from dataclasses import dataclass
from xml.etree import ElementTree

from tests.support import routines

MUTATION_KINDS = ("ids", "order", "wrappers", "banners", "delays", "decoys", "width", "removed", "twin")
PAGE_SCRIPT = """<style>.cards > * { display: inline-block; margin: 8px; border: 1px solid }</style><script>
const k = (key) => document.querySelector(`[data-k="${key}"]`);
const say = (text) => setTimeout(() => (k("said").textContent = text), LAG);
for (const name of ["click", "input"]) addEventListener(name, ({target}) => {
  const field = target.matches("input, select, textarea");
  if (field !== (name === "input") || !target.matches("input, select, textarea, button, a")) return;
  const request = new XMLHttpRequest();
  request.open("POST", "/log", false);
  const value = target.type === "checkbox" ? target.checked : target.value;
  request.send(`${target.dataset.k}=${field ? value : ""}`);
}, true);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("DOMContentLoaded", () => document.querySelectorAll("[data-late]").forEach((element) => {
  const place = new Comment();
  element.replaceWith(place);
  setTimeout(() => place.replaceWith(element), element.dataset.late);
}));
</script>"""
PAGE_TEMPLATE = """<div><header><nav><ul data-mix=""><li><a href="#h" data-k="home">Home</a></li>
<li><a href="#p" data-k="help">Help</a></li></ul></nav></header>
<main><h1>{title}</h1>{body}<p data-k="said"></p></main><footer><p>Example Ltd</p></footer></div>"""
COMPANY_NAMES = ("Acme", "Globex", "Initech", "Hooli", "Umbrella", "Stark")


def build_field(label, key):
    control = f'<input id="{key}" name="{key}" data-k="{key}"/>'
    return f'<p data-unit=""><label for="{key}">{label}</label>{control}</p>'


def build_button(label, key, script):
    return f'<button type="button" data-k="{key}" onclick="{script}">{label}</button>'


def render_items(template):
    return "".join(
        template(name).replace("@agent", ("Kim", "Lee")[index % 2])
        for index, name in enumerate(COMPANY_NAMES)
    )


@dataclass(frozen=True)
class Scenario:
    title: str
    body: str
    request: str
    actions: tuple  # (key, tool, text) tuples; {who} is the company name in the request

    def build_tree(self):
        return ElementTree.fromstring(PAGE_TEMPLATE.format(title=self.title, body=self.body))

    def list_expected_events(self, company):
        logged_values = {"click": "", "tick": "true"}
        return [
            f"{key}={logged_values.get(tool, text)}".format(who=company) for key, tool, text in self.actions
        ]


SCENARIOS = (
    Scenario(
        "Sign up",
        f"""<form><div data-mix="">{build_field("Company", "company")}{build_field("Email", "email")}
        {build_field("City", "city")}
        <p data-unit=""><label>Plan <select data-k="plan">
        <option>Basic</option><option>Team</option></select>
        </label></p><p data-unit=""><label><input type="checkbox" data-k="terms"/> I agree</label></p></div>
        <p data-unit="">{build_button("Continue", "go", "say('Welcome, ' + k('company').value)")}</p>
        </form>""",
        "sign up {who} with desk@example.com for the Team plan",
        (
            ("company", "type", "{who}"),
            ("email", "type", "desk@example.com"),
            ("plan", "select", "Team"),
            ("terms", "tick", ""),
            ("go", "click", ""),
        ),
    ),
    Scenario(
        "Customers",
        '<table><thead><tr><th>Customer</th><th>Agent</th><th>Actions</th></tr></thead><tbody data-mix="">'
        + render_items(
            lambda name: (
                f"""<tr data-item=""><td>{name}</td><td>@agent</td><td>
            {build_button("Remind", f"remind-{name}", f"say('Reminded {name}')")}
            {build_button("Archive", f"archive-{name}", "say('Archived')")}</td></tr>"""
            )
        )
        + "</tbody></table>",
        "remind {who}",
        (("remind-{who}", "click", ""),),
    ),
    Scenario(
        "Suppliers",
        '<div class="cards" data-mix="">'
        + render_items(
            lambda name: (
                f"""<div data-item=""><h3>{name}</h3><p>Ask for @agent</p>
            <div><input aria-label="Boxes" data-k="boxes-{name}"/>
            {build_button("Allocate", f"allocate-{name}", f"say('Allocated at {name}')")}</div></div>"""
            )
        )
        + "</div>",
        "allocate 12 boxes at {who}",
        (("boxes-{who}", "type", "12"), ("allocate-{who}", "click", "")),
    ),
    Scenario(
        "Addresses",
        '<div data-mix="">'
        + "".join(
            f"""<section><h2>{part}</h2><div data-mix="">{build_field("Company", f"{part}-company")}
            {build_field("Street", f"{part}-street")}</div>
            <p data-unit="">{build_button("Apply", f"{part}-apply", f"say('{part} changed')")}</p>
            </section>"""
            for part in ("Billing", "Shipping")
        )
        + "</div>",
        "have parcels go to {who} at Elm Street",
        (
            ("Shipping-company", "type", "{who}"),
            ("Shipping-street", "type", "Elm Street"),
            ("Shipping-apply", "click", ""),
        ),
    ),
    Scenario(
        "Contacts",
        '<ul data-mix="">'
        + render_items(
            lambda name: (
                f"""<li data-item=""><span>{name}</span> <span>@agent</span>
            <a href="#n" data-k="note-{name}" onclick="k('box').hidden = false">Add a note</a></li>"""
            )
        )
        + f"""</ul><div role="dialog" aria-label="New note" hidden="" data-k="box">
        <p data-unit=""><textarea placeholder="Your note" data-k="text"></textarea></p><p data-unit="">
        {build_button("Cancel", "cancel", "")}
        {build_button("Attach", "attach", "k('box').hidden = true; say('Attached')")}
        </p></div>""",
        'attach the note "Call back" to {who}',
        (("note-{who}", "click", ""), ("text", "type", "Call back"), ("attach", "click", "")),
    ),
)


def render_page(tree, delay_ms=0):
    return PAGE_SCRIPT.replace("LAG", str(delay_ms)) + ElementTree.tostring(tree, "unicode", method="html")


@dataclass
class MutatedPage:
    scenario: Scenario
    company: str
    kinds: list
    page: str

    @property
    def is_solvable(self):
        return not {"removed", "twin"} & set(self.kinds)


class PageMutator:
    def __init__(self, scenario, company, rng):
        self.tree, self.delay_ms, self.company, self.rng = scenario.build_tree(), 0, company, rng
        keys = [key.format(who=company) for key, _, _ in scenario.actions]
        self.targets = [self.tree.find(f".//*[@data-k='{key}']") for key in keys]
        self.target = rng.choice(self.targets)  # shared by the decoy, delay and removal mutations

    def find_parent(self, node):
        return next(parent for parent in self.tree.iter() if node in list(parent))

    def find_container(self, node):
        """Returns the row, card or form line that contains `node`."""
        while not {"data-item", "data-unit"} & set(node.attrib):
            node = self.find_parent(node)
        return node

    def insert_sibling(self, node, new_node):
        parent = self.find_parent(node)
        parent.insert(list(parent).index(node) + self.rng.randrange(2), new_node)

    def clone_node(self, node):
        new_node, prefix = copy.deepcopy(node), f"decoy{len(list(self.tree.iter()))}"
        for part in new_node.iter():
            for name in {"data-k", "id", "for"} & set(part.attrib):
                part.set(name, f"{prefix}-{part.get(name)}")
        return new_node

    def randomize_ids(self):
        salt = f"{self.rng.getrandbits(32):x}"
        for node in self.tree.iter():
            for name in {"id", "for", "name"} & set(node.attrib):
                node.set(name, f"x{salt}{node.get(name)[::-1]}")
            node.set("class", f"{node.get('class', '')} c{self.rng.getrandbits(24):x}")

    def shuffle_children(self):
        for node in self.tree.findall(".//*[@data-mix]"):
            node[:] = self.rng.sample(list(node), len(node))

    def add_wrappers(self):
        wrappable_tags = (
            "p",
            "button",
            "a",
            "input",
            "select",
            "textarea",
            "form",
            "table",
            "ul",
            "section",
            "div",
            "h3",
        )
        for parent in list(self.tree.iter()):
            for index, node in enumerate(parent):
                if node.tag in wrappable_tags and self.rng.random() < 0.5:
                    is_inline = node.tag in wrappable_tags[1:6]
                    parent[index] = wrapper = ElementTree.Element("span" if is_inline else "div")
                    wrapper.append(node)
                    wrapper.tail, node.tail = node.tail, None

    def add_banners(self):
        fixed = 'style="position:fixed;{}:0;left:0;right:0;background:#eee"'
        texts = [
            f"<div {fixed.format('bottom')}><p>We use "
            f"cookies.</p>{build_button('Accept', 'accept', '')}</div>",
            '<div style="height:900px"><h2>Spring sale</h2><p>All at half price.</p></div>',
            f'<div role="alert">Maintenance on Sunday. {build_button("Dismiss", "dismiss", "")}</div>',
            f'<p>{self.company} has joined us. <a href="#m" data-k="more">Read more</a></p>',
        ]
        for text in self.rng.sample(texts, self.rng.randint(1, 3)):
            parent = self.rng.choice([self.tree, self.tree.find("main")])
            parent.insert(self.rng.randrange(2), ElementTree.fromstring(text))

    def add_delays(self):
        self.delay_ms = self.rng.choice([0, 300, 800])
        delayed_node = self.rng.choice([self.tree.find("main"), self.find_container(self.target)])
        delayed_node.set("data-late", str(self.rng.randint(200, 900)))

    def add_decoys(self):
        container = self.find_container(self.target)
        for decoy_kind in self.rng.sample(["alike", "elsewhere", "mention"], 2):
            new_node = self.clone_node(container)
            if decoy_kind == "elsewhere":  # an identical copy in another region of the page
                inner = {"tr": "<table/>", "li": "<ul/>"}.get(new_node.tag, "<div/>")
                outer = self.rng.choice(
                    [
                        "<aside><p>Recently used</p></aside>",
                        "<section><h2>Archive</h2></section>",
                        f"<form><p>Our newsletter</p>{build_button('Subscribe', 'subscribe', '')}</form>",
                    ]
                )
                (box := ElementTree.fromstring(outer)).append(ElementTree.fromstring(inner))
                box[-1].append(new_node)
                self.tree.find("main").insert(self.rng.choice([1, 99]), box)
                continue
            for node in new_node.iter():
                if "data-item" not in container.attrib:
                    if node.tag in ("label", "button") and (node.text or "").strip():
                        node.text = f"{node.text.strip()} later"
                    elif node.get("type") == "checkbox":
                        node.tail = " I agree to mail"
                    elif node.get("placeholder"):
                        node.set("placeholder", "Your note to us")
                elif node.text == self.company:
                    node.text = self.rng.choice(
                        [f"{self.company} Labs", f"New {self.company}", f"{self.company}x"]
                    )
                elif decoy_kind == "mention" and re.search("Kim|Lee", node.text or ""):
                    node.text = re.sub("Kim|Lee", self.company, node.text)
            self.insert_sibling(container, new_node)

    def change_width(self):
        self.tree.set("style", f"width:{self.rng.choice([320, 480, 2200])}px")

    def duplicate_target(self):
        """Duplicates the target with the same delay: a copy that appeared first would be unambiguous."""
        container = self.find_container(self.target)
        self.insert_sibling(container, self.clone_node(container))

    def remove_target(self):
        removed_node = self.rng.choice([self.target, self.find_container(self.target)])
        self.find_parent(removed_node).remove(removed_node)


def build_case(seed):
    rng = random.Random(seed)
    scenario, company = SCENARIOS[seed % len(SCENARIOS)], rng.choice(COMPANY_NAMES)
    kinds = rng.sample(MUTATION_KINDS[:-2], rng.randint(1, 4))
    kinds += rng.choices([[], ["removed"], ["removed", "decoys"], ["twin"]], [76, 6, 12, 6])[0]
    mutator = PageMutator(scenario, company, rng)
    mutations = {
        "decoys": mutator.add_decoys,
        "delays": mutator.add_delays,
        "twin": mutator.duplicate_target,
        "removed": mutator.remove_target,
        "banners": mutator.add_banners,
        "order": mutator.shuffle_children,
        "wrappers": mutator.add_wrappers,
        "width": mutator.change_width,
        "ids": mutator.randomize_ids,
    }
    for kind, apply_mutation in mutations.items():
        if kind in kinds:
            apply_mutation()
    return MutatedPage(scenario, company, sorted(set(kinds)), render_page(mutator.tree, mutator.delay_ms))


def record_scenario(api, model, site, scenario):
    """Records `scenario` for "Globex" as a routine. Returns the name of the company parameter."""
    tree = scenario.build_tree()
    site.add_page("/log", "")  # a task cannot finish after a rejected write

    def perform_actions(driver):
        driver.call_tool("navigate", url=site.add_page("/", render_page(tree)))
        for key, tool, text in scenario.actions:
            tool = "click" if tool == "tick" else tool
            arguments = {"type": {"text": text.format(who="Globex")}, "select": {"option": text}}.get(
                tool, {}
            )
            # Take the ref from the snapshot, as a model would: it lists controls in document order.
            controls = [n for n in tree.iter() if n.tag in ("a", "button", "input", "select", "textarea")]
            index = [node.get("data-k") for node in controls].index(key.format(who="Globex"))
            driver.call_tool(
                tool, ref=int(re.findall(r"^\[(\d+)\]", driver.call_tool("read"), re.M)[index]), **arguments
            )

    text = routines.record_routine(
        api, model, f"On {site.url} {scenario.request.format(who='Globex')}", perform_actions, scenario.title
    )
    return re.search(r'^(\w+) = { default = "Globex" }', text, re.M)[1]


def replay_case(api, site, case, parameter):
    """Replays `case` without a model. Returns "finished", "stopped" or "wrong", and the task."""
    site.add_page("/", case.page)
    site.posts.clear()
    submitted_task = api.post(
        f"agent/routines/{case.scenario.title}/run", params={parameter: case.company}, heal=False
    )
    task = api.wait_for_status(submitted_task["id"], timeout=120)
    # A field logs every input event; only its last value is compared.
    logged_events = [
        f"{key}={value}" for key, value in dict(post.decode().split("=", 1) for post in site.posts).items()
    ]
    clicks = [post for post in site.posts if post.endswith(b"=")]
    expected, is_completed = case.scenario.list_expected_events(case.company), task["status"] == "completed"
    is_correct = logged_events == (expected if is_completed else expected[: len(logged_events)]) and len(
        clicks
    ) == len(set(clicks))
    if not is_correct or (is_completed and not case.is_solvable):
        return "wrong", {**task, "acted": logged_events}
    return "finished" if is_completed else "stopped", task
