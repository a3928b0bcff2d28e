"""Clicks reach their target, by ref and by coordinates."""

import pytest
from PIL import ImageChops

from tests.support.app import wait_until
from tests.support.computer import DesktopApp, require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.images import decode_last_image

pytestmark = needs_desktop


def find_red_center(image):
    red, green, blue = image.split()
    redness = ImageChops.subtract(red, ImageChops.lighter(green, blue))
    left, top, right, bottom = redness.point(lambda level: 255 * (level > 150)).getbbox()
    return (left + right) // 2, (top + bottom) // 2


def test_pointer_input_without_an_accessibility_tree(computer, start_sample):
    log = start_sample(computer, "canvas")
    driver = computer.start_driver()
    assert "only in a screenshot" in driver.first_output
    assert "screenshot first" in driver.call_tool("click_at", x=1, y=1)
    driver.call_tool("screenshot")
    assert max(decode_last_image(driver).size) == 1280
    x, y = find_red_center(decode_last_image(driver))
    driver.call_tool("click_at", x=x, y=y)
    driver.call_tool("click_at", x=x, y=y, how="right")
    driver.call_tool("drag_at", x=300, y=300, to_x=x, to_y=y)
    assert "outside the screenshot" in driver.call_tool("click_at", x=5000, y=y)
    driver.call_tool("zoom", left=x - 90, top=y - 20, right=x + 30, bottom=y + 60)
    x, y = find_red_center(decode_last_image(driver))
    driver.call_tool("click_at", x=x, y=y, how="double")
    clicks = ["down 1 hit", "up 1 hit"]
    assert log(10) == [*clicks, "down 3 hit", "up 3 hit", "down 1 miss", "up 1 hit", *clicks * 2]
    driver.call_tool("scroll", direction="down")
    wait_until(lambda: log()[-1] == "up 5 miss")
    computer.run_xdotool("getactivewindow", "windowmove", "--sync", 10, 10)
    assert "moved" in driver.call_tool("click_at", x=x, y=y)


@pytest.mark.parametrize("scale", ["1", "1.25", "1.5", "2"])
def test_qt_form_at_each_scale(computer, start_sample, scale):
    log = start_sample(computer, "form", QT_SCALE_FACTOR=scale)
    wait_for_text(driver := computer.start_driver(), 'button "Keep"', driver.first_output)
    driver.act_on("Name", "type", text="Zoë")
    driver.act_on("PIN", "type", text="s3cr3t")
    driver.act_on("Keep")
    assert wait_until(log) == ["Keep Zoë s3cr3t Small"]
    assert "s3cr3t" not in str(computer.api.get_task(driver.id))


def test_lists_menus_and_a_risky_button_under_a_position(computer, start_sample):
    log = start_sample(computer, "form")
    wait_for_text(driver := computer.start_driver(), 'button "Keep"', driver.first_output)
    driver.call_tool(
        "select", ref=driver.find_ref(r"Size" if '"Size"' in driver.request.text else "Small"), option="Large"
    )
    wait_for_text(driver, "Brew", driver.act_on("Tea"))
    driver.act_on("Brew")
    driver.act_on("Delete all", how="hover")
    driver.call_tool("screenshot")
    pointer = dict(part.split(":") for part in computer.run_xdotool("getmouselocation").split())
    geometry = dict(
        line.split("=")
        for line in computer.run_xdotool("getactivewindow", "getwindowgeometry", "--shell").split()
    )
    position = {"x": decode_last_image(driver).width // 2, "y": int(pointer["y"]) - int(geometry["Y"]) + 40}
    request, _ = driver.call_and_answer("click_at", {"approve": False}, **position)
    assert '"Delete all"' in request["text"]
    assert log(1) == ["Brew"]
    driver.call_and_answer("click_at", {"approve": True}, **position)
    assert log(2) == ["Brew", "Delete all old  Large"]


@require_programs("galculator")
def test_gtk_click_at_scale_factor_2(computer):
    computer.start_process("galculator", variables={"GDK_SCALE": "2"})
    computer.wait_for_window("^galculator$")
    wait_for_text(driver := computer.start_driver(), 'button "9"', driver.first_output)
    assert 'value="9"' in driver.act_on("9")


def test_positions_from_0_to_1000(tmp_path, start_sample):
    with DesktopApp(tmp_path, "serve", config='desktop.positions = "thousandths"') as computer:
        log = start_sample(computer, "canvas")
        (driver := computer.start_driver()).call_tool("screenshot")
        (x, y), (width, height) = find_red_center(decode_last_image(driver)), decode_last_image(driver).size
        driver.call_tool("click_at", x=round(x * 1000 / width), y=round(y * 1000 / height))
        assert log(2) == ["down 1 hit", "up 1 hit"]
        driver.close()
