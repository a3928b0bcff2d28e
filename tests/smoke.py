"""Smoke test of an installed Deskhand: a browser task, a desktop task and a plugin call.

    python tests/smoke.py PROGRAM [UNITTEST ARGUMENTS]
    PROGRAM tests/smoke.py PROGRAM        without Python: an installed build acts as the interpreter

It needs only the standard library, a desktop session, a browser and a text editor (Mousepad on Linux).
It types on that desktop, so give it one of its own: installer/linux/on-virtual-desktop.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(TESTS_DIRECTORY.parent))

from tests.support.model import ScriptedModel, call, finish  # noqa: E402
from tests.support.servers import Site  # noqa: E402
from tests.support.timeouts import format_timeout_message  # noqa: E402

TIMEOUT_SECONDS = 180
SAMPLE_TEXT = "Grüße 你好"
FORM = '<form method=post action=/sent><input name=who aria-label="Name"><button>Next</button></form>'
IMPORT_EVERYTHING = """
import importlib, pkgutil, sys, app
own = {"linux": {"linux", "x11", "wayland", "atspi"}, "win32": {"windows", "run_key"}, "darwin": {"macos"}}
of_other_systems = set().union(*own.values()) - own[sys.platform]
names = [module.name for module in pkgutil.walk_packages(app.__path__, "app.")]
for name in names:
    if not any(word in name.rpartition(".")[2] for word in of_other_systems):
        importlib.import_module(name)
import csv, sqlite3, ssl, smtplib, xml.dom.minidom, zoneinfo
zoneinfo.ZoneInfo("Europe/Berlin")
from importlib import metadata
assert len([entry.load() for entry in metadata.entry_points(group="keyring.backends")]) > 3
from PySide6.QtGui import QImageReader
assert {b"svg", b"jpeg", b"webp"} <= {kind.data() for kind in QImageReader.supportedImageFormats()}
print(*names)
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, format_timeout_message(condition, TIMEOUT_SECONDS, value)
        time.sleep(0.1)
    return value


def terminate_process(process):
    process.terminate()
    process.wait(TIMEOUT_SECONDS)


class InstalledAppTest(unittest.TestCase):
    program: Path

    @classmethod
    def setUpClass(cls):
        temporary_directory = tempfile.TemporaryDirectory(prefix="smoke é ", ignore_cleanup_errors=True)
        cls.directory = Path(cls.enterClassContext(temporary_directory)).resolve()
        cls.model = cls.enterClassContext(ScriptedModel(("completion", "tools", "vision")))
        cls.environment = {
            **os.environ,
            "DESKHAND_HOME": str(cls.directory / "home"),
            "OLLAMA_HOST": cls.model.url,
            "XDG_DATA_HOME": str(cls.directory),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",  # isolates the user's keyring
        }
        # The executable that the menu entry starts.
        gui_executable = cls.program.with_stem("deskhandw") if sys.platform == "win32" else cls.program
        cls.app = subprocess.Popen([gui_executable], env=cls.environment, cwd=cls.directory)
        cls.addClassCleanup(terminate_process, cls.app)
        wait_until(lambda: cls.app.poll() is not None or (cls.directory / "home/runtime.json").exists())
        assert cls.app.poll() is None, f"the tray app exited with status {cls.app.returncode}"
        cls.run_cli("switch", "agent", "on")

    @classmethod
    def run_cli(cls, *arguments, code=0):
        process = subprocess.run(
            [cls.program, *arguments],
            env=cls.environment,
            cwd=cls.directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        output = process.stdout + process.stderr
        assert code in (process.returncode, None) and "Traceback" not in process.stderr, output
        return json.loads(process.stdout) if "--json" in arguments else output

    def enable_channel(self, channel):
        self.model.reset()
        self.assertNotIn("not ready", self.run_cli("switch", channel, "on"))
        self.addCleanup(self.run_cli, "switch", channel, "off")

    def tearDown(self):
        self.assertIsNone(self.app.poll())
        self.assertNotIn(" ERROR ", (self.directory / "home/deskhand.log").read_text(encoding="utf-8"))

    def test_browser_task_from_chat(self):
        site = self.enterContext(Site())
        url = site.add_page("/", FORM)
        site.add_page("/sent", "<h1>Ticket 4711</h1>")

        def step(request):
            if "Ticket" in request.new_text:
                return finish(next(line for line in request.new_text.splitlines() if "Ticket" in line))
            if not request.reply_count:
                return [call("navigate", url=url)]
            return [
                call("type", ref=request.find_ref("Name"), text=SAMPLE_TEXT),
                call("click", ref=request.find_ref("Next")),
            ]

        self.enable_channel("browser")
        self.run_cli("approvals", "--grant", "change", site.url)
        self.model.step = step
        self.assertIn("Ticket 4711", self.run_cli("ask", f"Please sign the list at {url}"))
        self.assertEqual(site.posts, [b"who=Gr%C3%BC%C3%9Fe+%E4%BD%A0%E5%A5%BD"])

    def test_desktop_task(self):
        note, environment_file = self.directory / "smoke-note.txt", self.directory / "inherited"
        note.touch()
        open_calls = self.prepare_editor(note, environment_file)

        def step(request):
            if open_calls and not request.reply_count:
                return open_calls
            if "smoke-note" not in request.text.rsplit("Task: ", 1)[1]:
                return [call("wait", seconds=2)]
            if any(SAMPLE_TEXT in json.dumps(message, ensure_ascii=False) for message in request.messages):
                return finish()
            save = "cmd+s" if sys.platform == "darwin" else "ctrl+s"
            return [call("write", text=SAMPLE_TEXT), call("press", keys=save)]

        self.enable_channel("desktop")
        self.model.step = step
        self.run_cli("run", "desktop", "Write a greeting in the editor")
        self.assertEqual(wait_until(lambda: note.read_text(encoding="utf-8-sig").strip()), SAMPLE_TEXT)
        if sys.platform == "linux":
            self.assertIn("textbox", self.model.requests[-1].text)  # read through the accessibility bus
            self.assertNotIn("_internal", environment_file.read_text(encoding="utf-8"))

    def prepare_editor(self, note, environment_file):
        """Returns the tool calls that open the editor. Only on Linux can a test add a menu entry."""
        if sys.platform == "linux":
            script = self.directory / "editor"
            script.write_text(
                f"env >'{environment_file}'; echo $$ >'{script}.pid'; exec mousepad '{note}'", "utf-8"
            )
            (self.directory / "applications").mkdir()
            entry = f'[Desktop Entry]\nName=Jotter\nExec=sh "{script}"\n'
            (self.directory / "applications/jotter.desktop").write_text(entry, encoding="utf-8")

            @self.addCleanup
            def close():
                with contextlib.suppress(OSError):
                    os.kill(int(script.with_suffix(".pid").read_text()), 9)

            return [call("open_app", name="Jotter")]
        editor = (
            "notepad"
            if sys.platform == "win32"
            else "/System/Applications/TextEdit.app/Contents/MacOS/TextEdit"
        )
        self.addCleanup(terminate_process, subprocess.Popen([editor, note]))
        return []

    def test_shipped_plugins_and_a_new_one(self):
        self.enable_channel("plugins")
        self.assertIn("logical cores", self.run_cli("run", "plugins", "system.overview"))
        self.run_cli("plugins", "new", "hello", "--in", str(self.directory))
        greeting = self.run_cli("run", "plugins", f"hello.greet {json.dumps({'name': SAMPLE_TEXT})}")
        self.assertIn(f"Hello, {SAMPLE_TEXT}!", greeting)
        plugins = self.run_cli("plugins", "list", "--json")["plugins"]
        self.assertEqual([plugin["id"] for plugin in plugins if not plugin["entries"]], [])
        self.run_cli("plugins", "remove", "hello")
        (self.directory / "hello/server.py").write_text("oops")
        broken = self.run_cli("plugins", "add", str(self.directory / "hello"), "--json", code=1)
        self.assertIn("NameError", broken["plugins"][0]["error"])

    def test_documents_are_parsed(self):
        samples = shutil.copytree(TESTS_DIRECTORY / "mcp/builtin/samples", self.directory / "documents")
        self.assertIn("Documents: 2.", self.run_cli("knowledge", "add", str(samples)))
        search_output = self.run_cli("knowledge", "search", "handbook", "--limit", "50")
        self.assertTrue("handbook.pdf" in search_output and "handbook.docx" in search_output, search_output)

    def test_doctor_and_help(self):
        self.assertRegex(self.run_cli("--version"), r"deskhand, version \d")
        self.assertIn("orchestrate", self.run_cli("--help"))
        checks = {check["name"]: check for check in self.run_cli("doctor", "--json", code=None)["checks"]}
        self.assertEqual(checks["display"]["status"], "ok", checks)
        self.assertIn("already running", self.run_cli())

    def test_a_build_contains_every_module(self):
        if self.program.stat().st_size < 1_000_000:
            self.skipTest("a launcher made by pip, not a build")
        self.assertIn("app.channels.remote.openclaw", self.run_cli("-c", IMPORT_EVERYTHING).split())
        install_plan = self.run_cli("-m", "playwright", "install", "--dry-run", "chromium")
        self.assertIn(
            "ms-playwright", install_plan
        )  # the user's cache, as the installation directory is read-only


if __name__ == "__main__":
    if len(sys.argv) < 2 or not (executable := shutil.which(sys.argv.pop(1))):
        sys.exit(__doc__)
    InstalledAppTest.program = Path(executable).absolute()
    unittest.main(verbosity=2)
