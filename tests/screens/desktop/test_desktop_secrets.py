from app.store.redaction import MASK
from tests.support.app import wait_until
from tests.support.computer import wait_for_text
from tests.support.desktop import needs_desktop

pytestmark = needs_desktop


def test_password_written_at_the_cursor_is_erased_from_the_instruction(computer, start_sample):
    log = start_sample(computer, "form")
    driver = computer.start_driver("Unlock the form with k3yb0ard-77")
    wait_for_text(driver, 'button "Keep"', driver.first_output)
    driver.act_on("PIN")
    assert "Ask the user" in driver.call_tool("write", text=MASK)
    driver.call_tool("write", text="k3yb0ard-77")
    driver.act_on("Keep")
    assert wait_until(log) == ["Keep old k3yb0ard-77 Small"]
    assert driver.finish_task()["instruction"].startswith(f"Unlock the form with {MASK}")
    for path in computer.home.data_directory.glob("deskhand.db*"):
        assert b"k3yb0ard" not in path.read_bytes()
