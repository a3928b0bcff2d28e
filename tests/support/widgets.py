"""Test pages with form widgets from real libraries. Each has a Save button that posts the form's values."""

import json

from tests.support.servers import Response
from tests.support.web_libraries import bundle_jsx, serve_libraries

COUNTRIES = ["Austria", *(f"Region {index}" for index in range(60)), "Norway", "Spain"]
JQUERY = "<script src=/jquery/dist/jquery.js></script>"
REACT_WIDGETS = """
import { createRoot } from "react-dom/client";
import { Form, Input, InputNumber, Select } from "antd";
import ReactSelect from "react-select";

const options = countries.map((label, index) => ({ label, value: index }));
const store = (value) => (window.value = value);
const storeLabels = (_, selected) => store([selected].flat().map((option) => option.label).join());
const storeOption = (option) => store(option.label);
const widgets = {
  antd: <Select options={options} onChange={storeLabels} />,
  antd_search: <Select options={options} onChange={storeLabels} showSearch={{ optionFilterProp: "label" }} />,
  antd_search_by_value: <Select options={options} onChange={storeLabels} showSearch />,
  antd_multiple: <Select options={options} onChange={storeLabels} mode="multiple" />,
  antd_tags: <Select mode="tags" tokenSeparators={[","]} onChange={store} />,
  antd_otp: <Input.OTP length={4} onChange={store} />,
  antd_number: <InputNumber precision={2} onChange={store} />,
  react_select: <div><ReactSelect aria-label="Field" options={options} onChange={storeOption} /></div>,
};
createRoot(document.getElementById("root")).render(
  <Form style={{ width: 400 }}><Form.Item label="Field" name="field">{widgets[widgetName]}</Form.Item></Form>
);
"""


def build_save_button(expression):
    """A button that posts the value of the JavaScript `expression` to /saved."""
    return f"""<p><button id=save>Save</button> <output id=result></output><script>
        save.onclick = () => fetch('/saved', {{method: 'POST', body: {expression}}})
            .then(() => result.textContent = 'Saved')</script>"""


def save_form(task, site):
    """Clicks the Save button, approves the change, and returns the body that `site` received."""
    task.approves_changes = True
    task.act_on("Save")
    return site.posts[-1].decode()


def build_react_page(site, widget_name):
    """A form with the entry `widget_name` of REACT_WIDGETS, labelled "Field"."""
    script = Response(bundle_jsx(REACT_WIDGETS), headers={"Content-Type": "text/javascript; charset=utf-8"})
    site.add_page("/widgets.js", script)
    return f"""{build_save_button("window.value")}<div id=root></div>
        <script>countries = {json.dumps(COUNTRIES)}; widgetName = "{widget_name}"</script>
        <script src=/widgets.js></script>"""


def build_masked_page(site, library, initial_value=""):
    """A form with a Name field, and a Phone field that `library` masks as (999) 999-9999."""
    serve_libraries(site)
    script = {
        "maskedinput": f"""{JQUERY}<script src=/jquery.maskedinput/src/jquery.maskedinput.js></script>
            <script>$(phone).mask('(999) 999-9999')</script>""",
        "imask": """<script src=/imask/dist/imask.js></script>
            <script>IMask(phone, {mask: '(000) 000-0000', lazy: false})</script>""",
        "inputmask": """<script src=/inputmask/dist/inputmask.js></script>
            <script>Inputmask('(999) 999-9999').mask(phone)</script>""",
    }[library]
    return f"""<p><label>Name <input id=customer></label>
        <p><label>Phone <input id=phone value="{initial_value}"></label>
        {build_save_button("customer.value + '|' + phone.value")}{script}"""
