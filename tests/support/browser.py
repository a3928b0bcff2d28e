"""A browser process that is started outside Deskhand, with remote debugging enabled."""

import contextlib
import subprocess

from app.channels.browser import find_browser
from app.config.settings import BrowserSettings
from tests.support.app import wait_until


@contextlib.contextmanager
def start_external_browser(profile_directory):
    """Yields the browser's CDP URL."""
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-port=0"]
    command = [find_browser(BrowserSettings()), *flags, f"--user-data-dir={profile_directory}", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            port_file = profile_directory / "DevToolsActivePort"
            [port] = wait_until(lambda: port_file.exists() and port_file.read_text().split()[:1])
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
