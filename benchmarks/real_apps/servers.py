"""Installs real web applications under .tools/, and starts each on loopback with fresh sample data.

Update checks, telemetry and remote avatars are disabled. Gitea needs micromamba, Wagtail needs uv and
react-admin needs npm. Redmine is the exception to .tools/: apt-get installs it, which needs root.
"""

import contextlib
import getpass
import hashlib
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.app import wait_until

INSTALL_DIRECTORY = Path(__file__).parents[2] / ".tools" / "real_apps"
ASSETS_DIRECTORY = Path(__file__).with_name("assets")
USERNAME, PASSWORD = "maria", "sample-Passphrase-7"
STARTUP_TIMEOUT_SECONDS = 180
GITEA_PACKAGE = "gitea=1.25.*"  # CI finds its elements by name
REDMINE_PACKAGES = ("redmine-sqlite", "redmine", "ruby-webrick")
REDMINE_DIRECTORY = Path("/usr/share/redmine")
REDMINE_DATABASE = Path("/var/lib/dbconfig-common/sqlite3/redmine/instances/default/redmine_default")
GEMS_DIRECTORY = Path("/usr/share/rubygems-integration/all/gems")
NPM_PACKAGES = ("react-admin", "react", "react-dom", "ra-data-json-server", "json-server@0.17", "esbuild")
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*m")
WRITE_LOG_ENTRY = re.compile(r'\b(POST|PUT|PATCH|DELETE) (/[^\s?]*)\S* (?:HTTP/1\.1" )?(\d{3})\b')


@dataclass(frozen=True)
class AppServer:
    url: str
    log_path: Path
    database_path: Path

    def list_logged_writes(self):
        """Returns "METHOD path status" for each POST, PUT, PATCH and DELETE in the access log."""
        log = ANSI_ESCAPE.sub("", self.log_path.read_text(encoding="utf-8"))
        return [" ".join(entry) for entry in WRITE_LOG_ENTRY.findall(log)]

    def call_api(self, method, path, body=None, **options):
        """Sends `body` as JSON, as USERNAME, and returns the JSON response."""
        response = httpx.request(
            method,
            self.url + path,
            json=body,
            auth=(USERNAME, PASSWORD),
            timeout=60,
            trust_env=False,
            verify=False,
            **options,  # the URL is plain HTTP, and loading the CA bundle takes 20 ms
        )
        assert response.is_success, f"{method} {path} returned {response.status_code}: {response.text}"
        return response.json() if response.content else None

    def query_database(self, sql):
        """Returns the rows of `sql`. A JSON database is exposed as the table `document(body)`."""
        is_json = self.database_path.suffix == ".json"
        path = ":memory:" if is_json else self.database_path
        with contextlib.closing(sqlite3.connect(path, timeout=30, autocommit=True)) as connection:
            if is_json:
                body = json.dumps(self.call_api("GET", "/db"))  # the file is written after the reply
                connection.execute("CREATE TABLE document AS SELECT ? AS body", [body])
            return connection.execute(sql).fetchall()


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        raise RuntimeError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def start_server(command, port, database_path, **options):
    """Runs `command`, logging next to `database_path`, and yields an AppServer once `port` is open."""
    server = AppServer(f"http://127.0.0.1:{port}", database_path.with_name("server.log"), database_path)

    def is_listening():
        if process.poll() is not None:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{server.log_path.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        server.log_path.open("w") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options) as process,
    ):
        try:
            wait_until(is_listening, STARTUP_TIMEOUT_SECONDS)
            yield server
        finally:
            process.terminate()


def seed_records(server, records):
    """Posts each (path, JSON body) of `records` to the server's API."""
    for path, body in records:
        server.call_api("POST", path, body)


def build_once(name, sources, build):
    """Returns the directory that `build(directory)` has filled. It is rebuilt if `sources` change."""
    directory = INSTALL_DIRECTORY / f"{name}-{hashlib.sha256(repr(sources).encode()).hexdigest()[:8]}"
    if not (marker_path := directory / ".complete").exists():
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        build(directory)
        marker_path.touch()
    return directory


@contextlib.contextmanager
def launch_gitea(data_directory):
    prefix, port = INSTALL_DIRECTORY / "gitea", find_free_port()
    if not (prefix / "bin/gitea").exists():
        run_command("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", GITEA_PACKAGE)
    (data_directory / "app.ini").write_text(f"""
RUN_USER = {getpass.getuser()}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {data_directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
PUBLIC_URL_DETECTION = auto
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {data_directory}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[session]
PROVIDER = db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$100$50
[log]
logger.access.MODE = console
logger.router.MODE =
[cron.update_checker]
ENABLED = false
""")
    gitea = [prefix / "bin/gitea", "--config", data_directory / "app.ini"]
    run_command(*gitea, "migrate")
    account = [f"--username={USERNAME}", f"--password={PASSWORD}", "--email=maria@example.com", "--admin"]
    run_command(*gitea, "admin", "user", "create", *account)
    with start_server([*gitea, "web"], port, data_directory / "gitea.db") as server:
        records = [
            (
                "/api/v1/admin/users",
                {
                    "username": "tom",
                    "email": "tom@example.com",
                    "password": PASSWORD,
                    "must_change_password": False,
                },
            ),
            ("/api/v1/user/repos", {"name": "handbook", "auto_init": True}),
            (f"/api/v1/repos/{USERNAME}/handbook/issues", {"title": "Printer is offline"}),
            (f"/api/v1/repos/{USERNAME}/handbook/labels", {"name": "obsolete", "color": "#cccccc"}),
        ]
        seed_records(server, records)
        yield server


REDMINE_RACKUP_SCRIPT = f"""
require '{REDMINE_DIRECTORY}/config/environment'
Setting.rest_api_enabled = '1'
Setting.gravatar_enabled = '0'
Setting.notified_events = []
Attachment.storage_path = File.join(__dir__, 'files')
Rails.logger.level = :warn
User.find_by_login('admin').update!(login: '{USERNAME}', password: '{PASSWORD}', must_change_passwd: false)
use Rack::CommonLogger, $stderr
run Rails.application
"""


@contextlib.contextmanager
def launch_redmine(data_directory):
    if not (REDMINE_DATABASE.exists() and any(GEMS_DIRECTORY.glob("webrick-*"))):
        run_command("apt-get", "update")
        run_command(
            "apt-get",
            "install",
            "-y",
            *REDMINE_PACKAGES,
            env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        )
    database_path, port = Path(shutil.copy(REDMINE_DATABASE, data_directory)), find_free_port()
    # Redmine's Gemfile omits webrick, so Bundler excludes it from the load path.
    webrick_directory = next(GEMS_DIRECTORY.glob("webrick-*/lib"))
    environment = os.environ | {
        "DATABASE_URL": f"sqlite3:{database_path}",
        "RAILS_ENV": "production",
        "RAILS_SERVE_STATIC_FILES": "1",
        "RUBYLIB": str(webrick_directory),
    }
    rackup_path = data_directory / "config.ru"
    rackup_path.write_text(REDMINE_RACKUP_SCRIPT)
    command = ["rackup", "-s", "webrick", "-E", "production", "-o", "127.0.0.1", "-p", str(port), rackup_path]
    with start_server(command, port, database_path, cwd=REDMINE_DIRECTORY, env=environment) as server:
        user = {"login": "tom", "firstname": "Tom", "lastname": "Berg", "mail": "tom@example.com"}
        records = [
            ("/users.json", {"user": user | {"password": PASSWORD}}),
            ("/projects.json", {"project": {"name": "Office", "identifier": "office"}}),
            ("/issues.json", {"issue": {"project_id": 1, "subject": "Printer is offline"}}),
        ]
        seed_records(server, records)
        yield server


WAGTAIL_PYTHON = INSTALL_DIRECTORY / "wagtail/bin/python"
WAGTAIL_SETTINGS = "WAGTAIL_ENABLE_UPDATE_CHECK = False\nWAGTAIL_GRAVATAR_PROVIDER_URL = None\n"
WAGTAIL_SETUP_SCRIPT = f"""
from django.contrib.auth.models import User
from django.core.management import call_command
from home.models import HomePage
call_command("makemigrations", "home")
call_command("migrate")
User.objects.create_superuser("{USERNAME}", "maria@example.com", "{PASSWORD}")
User.objects.create_user("tom", "tom@example.com", "{PASSWORD}", first_name="Tom", last_name="Berg")
HomePage.objects.get().add_child(instance=HomePage(title="Opening hours")).save_revision().publish()
"""


def run_wagtail_script(project_directory, script):
    run_command(WAGTAIL_PYTHON, project_directory / "manage.py", "shell", "--no-imports", "--command", script)


@contextlib.contextmanager
def launch_wagtail(data_directory):
    prefix, port = INSTALL_DIRECTORY / "wagtail", find_free_port()
    if not (prefix / "bin/wagtail").exists():
        run_command("uv", "venv", "--clear", prefix)
        run_command("uv", "pip", "install", "--python", prefix, "wagtail")
    models = (ASSETS_DIRECTORY / "wagtail_models.py").read_text()

    def build_project(directory):
        run_command(prefix / "bin/wagtail", "start", "sample", directory)
        (directory / "sample/settings/local.py").write_text(WAGTAIL_SETTINGS)
        (directory / "home/models.py").write_text(models)
        run_wagtail_script(directory, WAGTAIL_SETUP_SCRIPT)

    project = build_once("wagtail-project", (models, WAGTAIL_SETTINGS, WAGTAIL_SETUP_SCRIPT), build_project)
    shutil.copytree(project, data_directory, dirs_exist_ok=True)
    command = [WAGTAIL_PYTHON, data_directory / "manage.py", "runserver", "--noreload", f"127.0.0.1:{port}"]
    with start_server(command, port, data_directory / "db.sqlite3") as server:
        yield server


REACT_ADMIN_RECORDS = {
    "customers": [{"id": 1, "name": "Initech", "city": "Austin"}, {"id": 2, "name": "Hooli", "city": "Oslo"}],
    "users": [{"id": 1, "name": "Tom Berg", "role": "viewer"}],
    **{resource: [] for resource in ("leads", "contacts", "products", "orders", "accounts", "shipments")},
}


@contextlib.contextmanager
def launch_react_admin(data_directory):
    prefix, port = INSTALL_DIRECTORY / "react_admin", find_free_port()
    binary_directory = prefix / "node_modules/.bin"
    if not (binary_directory / "json-server").exists():
        run_command("npm", "install", "--prefix", prefix, "--no-audit", "--no-fund", *NPM_PACKAGES)
    source_path = shutil.copy(ASSETS_DIRECTORY / "react_admin.jsx", prefix)
    build_options = ["--bundle", "--minify", "--jsx=automatic", f"--outfile={data_directory}/public/app.js"]
    run_command(binary_directory / "esbuild", source_path, *build_options)
    (data_directory / "public/index.html").write_text(
        '<!doctype html><meta charset="utf-8"><div id="root"></div><script src="app.js"></script>'
    )
    database_path = data_directory / "db.json"
    database_path.write_text(json.dumps(REACT_ADMIN_RECORDS))
    command = [binary_directory / "json-server", "--host", "127.0.0.1", "--port", str(port), database_path]
    with start_server(command, port, database_path, cwd=data_directory) as server:
        yield server


LAUNCHERS = {
    "gitea": launch_gitea,
    "redmine": launch_redmine,
    "wagtail": launch_wagtail,
    "react-admin": launch_react_admin,
}
