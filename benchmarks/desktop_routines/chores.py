"""The chores: their files, their request, how they are performed, and what they must change on disk.

A scripted chore gets the model's driver, and uses only what the tool results show. A taught chore gets a
Demonstration, which sends real input events.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.computer import wait_for_text

NAMES = ["Ana Ruiz", "Bo Lind", "Chen Wei", "Dara Okafor", "Émile Roy", "Fay O'Neil", "Gus Hart"]
PRODUCTS = ["Tea", "Coffee", "Green tea", "Cocoa", "Milk", "Sugar", "Honey"]
MAX_RUNS = 20  # of one chore; this many files exist for those that rename or move one
LETTER = "Dear RECIPIENT,\nYour order is ready.\nKind regards"


@dataclass(frozen=True)
class Chore:
    name: str
    program: str
    document: str  # relative to the chore's directory; the decoy has the same name in another directory
    files: dict
    request: str  # a format string; empty for a taught chore
    build_values: Callable  # from the run's number, which is 0 for the recording
    perform: Callable
    apply_change: Callable  # to the expected files
    is_open_initially: bool = False  # when it is recorded


def get_name(number):
    name = NAMES[number % len(NAMES)]
    return name if number < len(NAMES) else f"{name} {'ABCDEFGH'[number // len(NAMES)]}"


def find_focused_field(driver):
    return int(re.findall(r"^\[(\d+)\] textbox .*focused", driver.request.text, re.M)[-1])


def open_dialog(driver, keys):
    wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys=keys))


def append_expense(driver, directory, item, count, price):
    wait_for_text(driver, 'cell "A1"', driver.call_tool("open_app", name="LibreOffice Calc"))
    open_dialog(driver, "ctrl+o")
    driver.call_tool("press", keys="ctrl+l")
    output = driver.call_tool(
        "type", ref=find_focused_field(driver), text=f"{directory}/expenses.ods", enter=True
    )
    output = wait_for_text(driver, 'value="Item"', output)
    row = max(map(int, re.findall(r'cell "A(\d+)" value', output))) + 1
    for column, text in zip("ABCD", (item, count, price, f"=B{row}*C{row}"), strict=True):
        driver.act_on(f"{column}{row}", "type", text=text)
    driver.call_tool("press", keys="ctrl+s")


def update_price(driver, directory, product, price):
    row = re.search(rf'cell "B(\d+)" value="{product}"', driver.first_output)[1]
    column = re.search(r'cell "([A-Z])1" value="Price"', driver.first_output)[1]
    driver.call_tool("fill_cells", start=f"{column}{row}", rows=[[float(price)]])
    driver.call_tool("press", keys="ctrl+s")


def set_price(files, product, price):
    next(row for row in files["prices.ods"] if row[1] == product)[2] = price


def fill_letter(driver, directory, name, file):
    wait_for_text(driver, "RECIPIENT", driver.call_tool("open_file", path=f"{directory}/template.odt"))
    wait_for_text(driver, "Replace All", driver.call_tool("press", keys="ctrl+h"))
    fields = re.findall(r'^\[(\d+)\] textbox "(?:Find|Replace)', driver.request.text, re.M)
    for ref, text in zip(fields[-2:], ("RECIPIENT", name), strict=True):
        driver.call_tool("type", ref=int(ref), text=text)
    driver.act_on("Replace All")
    driver.act_on("Close")
    open_dialog(driver, "ctrl+shift+s")
    driver.call_tool("type", ref=find_focused_field(driver), text=f"{directory}/{file}", enter=True)


def export_report(driver, directory, file):
    wait_for_text(driver, "paragraph", driver.call_tool("open_file", path=f"{directory}/report.odt"))
    wait_for_text(driver, "Export As", driver.act_on("File"))
    wait_for_text(driver, "Export Directly as PDF", driver.act_on("Export As"))
    wait_for_text(driver, 'button "Cancel"', driver.act_on("Export Directly as PDF"))
    driver.call_tool("type", ref=find_focused_field(driver), text=f"{directory}/{file}")
    driver.call_tool("click", ref=driver.find_ref("Export", "button"))


def show_files(driver, directory, name):
    output = driver.call_tool("open_file", path=str(directory))
    wait_for_text(driver, f'cell "{name}"', output + driver.call_tool("press", keys="ctrl+2"))


def rename_file(driver, directory, old, new):
    show_files(driver, directory, old)
    driver.act_on(old)
    open_dialog(driver, "F2")
    driver.call_tool("type", ref=find_focused_field(driver), text=new, enter=True)


def move_file(driver, directory, file):
    show_files(driver, directory, file)
    driver.act_on(file)
    driver.call_tool("press", keys="ctrl+x")
    driver.act_on("Archive", how="double")
    driver.call_tool("press", keys="ctrl+v")


def write_note(driver, directory, first, second, file):
    wait_for_text(driver, "textbox", driver.call_tool("open_app", name="mousepad"))
    driver.call_tool("write", text=f"{first}\n")
    driver.call_tool("write", text=f"{second}\n")
    open_dialog(driver, "ctrl+s")
    driver.call_tool("type", ref=find_focused_field(driver), text=f"{directory}/{file}", enter=True)


def replace_owner(driver, directory, old, new):
    wait_for_text(driver, "textbox", driver.call_tool("open_file", path=f"{directory}/tasks.md"))
    wait_for_text(driver, "Replace all", driver.call_tool("press", keys="ctrl+r"))
    driver.act_on("To be replaced", "type", text=old)
    driver.act_on("Replacing text", "type", text=new)
    driver.act_on("Replace all (F10)")
    driver.call_tool("press", keys="ctrl+s")


def teach_contact(user, directory, name, city):
    user.click("A4")
    user.type(f"{name}\t{city}\n")
    user.press("ctrl+s")


def teach_minutes(user, directory, text):
    user.press("ctrl+End", "enter")
    user.type(text)
    user.press("ctrl+s")


def teach_directory(user, directory, name):
    user.press("ctrl+shift+n")
    user.wait_for_window("Create New Folder")
    user.type(name)
    user.click("Create", "button")


def teach_log_line(user, directory, line):
    user.press("ctrl+End")
    user.type(f"{line}\n")
    user.press("ctrl+s")


def append_text(name, template):
    return lambda files, **values: files.update({name: files[name] + template.format(**values)})


SCANS = {f"scan-{number:02}.txt": f"Scan {number}" for number in range(MAX_RUNS)}
CHORES = [
    Chore(
        "calc-append",
        "soffice",
        "expenses.ods",
        {
            "expenses.ods": [
                ["Item", "Count", "Price", "Total"],
                ["Paper", "2", "4", "8"],
                ["Ink", "1", "19", "19"],
            ]
        },
        "Add {count} of {item} at {price} each to {directory}/expenses.ods, with the total, and save",
        lambda n: {"item": PRODUCTS[n % 7], "count": str(3 + n), "price": str(40 + n)},
        append_expense,
        lambda files, item, count, price: files["expenses.ods"].append(
            [item, count, price, str(int(count) * int(price))]
        ),
    ),
    Chore(
        "calc-update",
        "soffice",
        "prices.ods",
        {
            "prices.ods": [
                ["Code", "Product", "Price"],
                *([f"P{i}", name, f"{i}"] for i, name in enumerate(PRODUCTS, 1)),
            ]
        },
        "Set the price of {product} to {price} in the open price list, and save it",
        lambda n: {"product": PRODUCTS[(n + 1) % 7], "price": f"{12 + n}.5"},
        update_price,
        set_price,
        is_open_initially=True,
    ),
    Chore(
        "calc-taught",
        "soffice",
        "contacts.ods",
        {"contacts.ods": [["Name", "City"], ["Ida Berg", "Oslo"], ["Jon Moss", "Leeds"]]},
        "",
        lambda n: {"name": get_name(n), "city": ["Madrid", "Os", "Leeds", "new york"][n % 4]},
        teach_contact,
        lambda files, name, city: files["contacts.ods"].append([name, city]),
        is_open_initially=True,
    ),
    Chore(
        "writer-letter",
        "soffice",
        "template.odt",
        {"template.odt": LETTER},
        "Address {directory}/template.odt to {name}, and save it beside the template as {file}",
        lambda n: {"name": get_name(n), "file": f"letter-{n:02}.odt"},
        fill_letter,
        lambda files, name, file: files.update({file: LETTER.replace("RECIPIENT", name)}),
    ),
    Chore(
        "writer-export",
        "soffice",
        "report.odt",
        {"report.odt": "Weekly report\nAll systems are running."},
        "Export {directory}/report.odt to the same directory as {file}",
        lambda n: {"file": f"week-{n:02}.pdf"},
        export_report,
        lambda files, file: files.update({file: files["report.odt"]}),
    ),
    Chore(
        "writer-taught",
        "soffice",
        "minutes.odt",
        {"minutes.odt": "Minutes\nThe budget was approved."},
        "",
        lambda n: {"text": f"Item {n} was postponed."},
        teach_minutes,
        append_text("minutes.odt", "\n{text}"),
        is_open_initially=True,
    ),
    Chore(
        "files-rename",
        "thunar",
        "",
        SCANS,
        "In {directory} rename {old} to {new}",
        lambda n: {"old": f"scan-{n:02}.txt", "new": f"invoice {100 + n}.txt"},
        rename_file,
        lambda files, old, new: files.update({new: files.pop(old)}),
    ),
    Chore(
        "files-move",
        "thunar",
        "",
        {"Archive": None, **SCANS},
        "Move {file} from {directory} to its Archive directory",
        lambda n: {"file": f"scan-{n * 7 % MAX_RUNS:02}.txt"},
        move_file,
        lambda files, file: files.update({f"Archive/{file}": files.pop(file)}),
    ),
    Chore(
        "files-taught",
        "thunar",
        "",
        {"readme.txt": "Clients"},
        "",
        lambda n: {"name": get_name(n)},
        teach_directory,
        lambda files, name: files.update({name: None}),
        is_open_initially=True,
    ),
    Chore(
        "editor-note",
        "mousepad",
        "index.txt",
        {"index.txt": "Notes\n"},
        'Write a note with the lines "{first}" and "{second}", and save it as {directory}/{file}',
        lambda n: {
            "first": f"Call {get_name(n)}",
            "second": f"buy {PRODUCTS[n % 7]}",
            "file": f"note-{n:02}.txt",
        },
        write_note,
        lambda files, first, second, file: files.update({file: f"{first}\n{second}\n"}),
    ),
    Chore(
        "editor-taught",
        "mousepad",
        "log.txt",
        {"log.txt": "Started\n"},
        "",
        lambda n: {"line": f"Backup {n} finished"},
        teach_log_line,
        append_text("log.txt", "{line}\n"),
        is_open_initially=True,
    ),
    Chore(
        "qt-replace",
        "featherpad",
        "tasks.md",
        {"tasks.md": f"# Tasks\n- Invoices: {get_name(0)}\n- Stock: Ida Berg\n- Payroll: {get_name(0)}\n"},
        "In {directory}/tasks.md give the tasks of {old} to {new}, and save",
        lambda n: {"old": get_name(n), "new": get_name(n + 1)},
        replace_owner,
        lambda files, old, new: files.update({"tasks.md": files["tasks.md"].replace(old, new)}),
    ),
]
