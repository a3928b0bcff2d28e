import base64
from pathlib import Path

import pytest

from tests.support.servers import Response

PDF = (
    "%PDF-1.1 1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj 2 0 obj<</Type/Pages/Kids[]/Count 0>>endobj "
    "trailer<</Root 1 0 R>>"
)
URLS = {
    "http": "'/invoice.pdf'",
    "cross-origin": "location.origin.replace('127.0.0.1', 'localhost') + '/invoice.pdf'",
    "blob": f"URL.createObjectURL(new Blob(['{PDF}'], {{type: 'application/pdf'}})) + '#toolbar=0'",
    "data": f"'data:application/pdf;base64,{base64.b64encode(PDF.encode()).decode()}'",
}


@pytest.mark.parametrize("source", URLS)
@pytest.mark.parametrize("tag", ["iframe src", "embed src", "object type=application/pdf data"])
def test_embedded_pdf_is_downloaded_once(start_task, site, tag, source):
    site.add_page("/invoice.pdf", Response(PDF, headers={"Content-Type": "application/pdf"}))
    html = f"""<button onclick=show()>Show invoice</button><div id=preview></div><script>
        function show() {{
            const url = {URLS[source]};
            preview.innerHTML = `<{tag}="${{url}}" width=600 height=400>`;
            setTimeout(() => URL.revokeObjectURL(url.split('#')[0]), 100);
        }}</script>"""
    task = start_task(f"Use {site.url} and {site.other_url}")
    task.call_tool("navigate", url=site.add_page("/", html))
    task.act_on("Show invoice")
    assert "Downloaded" in task.act_on("Open")
    assert [Path(file).read_text() for file in task.finish_task()["files"]] == [PDF]
