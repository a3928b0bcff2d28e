"""Routines compiled from tasks on input masks, virtual lists and multiple-file fields."""

from pathlib import Path

import pytest

from tests.support.widgets import build_masked_page, build_react_page, build_save_button


@pytest.fixture(autouse=True)
def accept_saves(site):
    site.add_page("/saved", "Saved")


def test_masked_field_is_replayed_with_another_number(save_routine, site):
    site.add_page("/", build_masked_page(site, "maskedinput"))

    def fill_form(driver):
        driver.act_on("Name", "type", text="Ada Byron")
        driver.act_on("Phone", "type", text="5550134415")
        driver.act_on("Save")

    routine = save_routine("save Ada Byron with the phone number 5550134415", fill_form)
    for phone in ("2025550199", "202-555-0199", "202.555.0199"):
        routine.replay_for_result(name="Bob Stone", phone=phone)
        assert site.posts.pop() == b"Bob Stone|(202) 555-0199"
    assert "but holds" in routine.replay_for_error(phone="1 202 555 0199")
    assert "should hold" in routine.replay_for_error(phone="202555")
    assert len(site.posts) == 1


def test_truncated_entry_stays_in_the_routine(save_routine, site):
    site.add_page("/", f"<input id=code aria-label=Code maxlength=4>{build_save_button('code.value')}")

    def fill_form(driver):
        assert "maxlength is 4" in driver.act_on("Code", "type", text="AB123")
        driver.act_on("Save")

    routine = save_routine("save the code AB123", fill_form)
    routine.replay_for_result(code="CD45")
    assert "maxlength is 4" in routine.replay_for_error()
    assert site.posts == [b"AB12", b"CD45"]


def choose_with_select(driver):
    driver.call_tool("select", ref=driver.find_ref("Field", "combobox"), option="Austria")


def choose_with_clicks(driver):
    driver.call_tool("click", ref=driver.find_ref("Field", "combobox"))
    driver.act_on("Austria")


def choose_with_scrolling(driver):
    driver.call_tool("select", ref=driver.find_ref("Field", "combobox"), option="Atlantis")
    driver.call_tool("click", ref=driver.find_ref("Field", "combobox"))
    driver.call_tool("scroll", ref=driver.find_ref("Region 59"), direction="top")
    driver.act_on("Austria")


@pytest.mark.parametrize(
    ("widget_name", "choose_option"),
    [
        ("antd", choose_with_select),
        ("antd", choose_with_clicks),
        ("antd", choose_with_scrolling),
        ("antd_search", choose_with_clicks),
        ("react_select", choose_with_select),
    ],
)
def test_virtual_list_is_replayed_with_any_option(save_routine, site, widget_name, choose_option):
    site.add_page("/", build_react_page(site, widget_name))

    def fill_form(driver):
        choose_option(driver)
        driver.act_on("Save")

    routine = save_routine("set the field to Austria and save", fill_form)
    routine.replay_for_result(field="Spain")
    routine.replay_for_result(field="Region 30")
    assert "No option is called" in routine.replay_for_error(field="Atlantis")
    assert site.posts == [b"Austria", b"Spain", b"Region 30"]


def test_each_uploaded_path_is_a_parameter(app, save_routine, site, tmp_path):
    first, second, third = paths = [str(tmp_path / f"{name}.txt") for name in ("first", "second", "third")]
    for path in paths:
        Path(path).write_text("content")
    save_button = build_save_button("[...picker.files].map(file => file.name)")
    site.add_page("/", f"<input id=picker type=file multiple aria-label=Attach>{save_button}")

    def fill_form(driver):
        driver.call_and_answer(
            "upload", {"approve": True}, ref=driver.find_ref("Attach"), path=[first, second]
        )
        driver.act_on("Save")

    routine = save_routine(f"attach {first} and {second} and save", fill_form)
    assert 'path = ["{file}", "{file_2}"]' in routine.text
    task_id = routine.start_replay(file_2=third)
    assert f"{first}, {third}" in app.answer_request(task_id, approve=True)["text"]
    app.wait_for_status(task_id)
    assert site.posts[-1] == b"first.txt,third.txt"
