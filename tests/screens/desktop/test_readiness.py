"""Readiness errors name the missing dependency or permission and how to obtain it."""

from types import SimpleNamespace

import pytest

from app.protocol.errors import DeskhandError
from app.screens.desktop import permissions, readiness
from tests.support.app import wait_until
from tests.support.computer import DesktopApp, wait_for_text
from tests.support.desktop import VirtualDesktop, needs_desktop

pytestmark = needs_desktop


@pytest.fixture
def headless_environment(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


def test_missing_display_is_reported(headless_environment):
    with pytest.raises(DeskhandError, match="There is no display"):
        readiness.check_desktop(vision=True)


def test_without_accessibility_only_a_vision_model_can_work(headless_environment, tmp_path):
    with VirtualDesktop(tmp_path) as desktop:
        headless_environment.setenv("DISPLAY", desktop.environment["DISPLAY"])
        assert "screenshots alone" in readiness.check_desktop(vision=True)
        with pytest.raises(DeskhandError, match=r"Install at-spi2-core.*a model with vision"):
            readiness.check_desktop(vision=False)


def test_each_missing_macos_permission_is_named(monkeypatch):
    monkeypatch.setattr(permissions, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(permissions, "_call_native_function", lambda name: False)
    with pytest.raises(DeskhandError, match=r"> Accessibility.*> Screen Recording.*> Input Monitoring"):
        readiness.check_desktop(vision=True)


def test_text_only_model_without_an_accessibility_tree(tmp_path, start_sample):
    with DesktopApp(tmp_path, "serve", capabilities=("completion", "tools")) as computer:
        start_sample(computer, "canvas")
        driver = computer.start_driver()
        assert "Choose a model with vision" in driver.first_output
        assert "loading" not in driver.first_output
        assert "There is no tool" in driver.call_tool("screenshot")
        driver.close()


def test_wayland_session_uses_only_the_accessibility_api(tmp_path, start_sample):
    with DesktopApp(tmp_path, "serve", variables={"XDG_SESSION_TYPE": "wayland"}) as computer:
        log = start_sample(computer, "form")
        pointer = computer.run_xdotool("getmouselocation")
        wait_for_text(driver := computer.start_driver(), 'button "Keep"', driver.first_output)
        assert "It cannot press keys" in driver.request.messages[0]["content"]
        assert "There is no tool" in driver.call_tool("press", keys="a")
        driver.act_on("Name", "type", text="Zoë")
        driver.act_on("Keep")
        assert wait_until(log) == ["Keep Zoë  Small"]
        assert computer.run_xdotool("getmouselocation") == pointer
        driver.close()
