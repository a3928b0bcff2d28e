import json

from tests.support.model import call, finish
from tests.support.swarm import build_script


def test_orchestrate_then_rate_export_and_usage(deskhand, model, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "a.txt").write_text("old")
    deskhand.home.create_data_directory()
    deskhand.home.config.write_text(f"[files]\nfolders = ['{work}']")
    (handoff := tmp_path / "handoff.md").write_text("## Computed Golden Path\n1. Fail\n2. Overwrite\n")
    overwrite = build_script([call("write_file", path="a.txt", content="new")])
    model.step = lambda request: finish("No luck.", False) if request.task == "Fail" else overwrite(request)

    assert deskhand("orchestrate", str(handoff), "--dry-run") == "1. Fail\n2. Overwrite\n"
    assert "has no" in deskhand("orchestrate", str(work / "a.txt"), code=1)
    assert not model.requests
    server, api = deskhand.launch_app("serve")
    api.set_master_switch(True)
    api.set_channel_switch(True, "swarm")
    output = deskhand("orchestrate", str(handoff), code=1, typed="y\n")
    assert "1. failed: Fail\n   No luck.\n2. completed: Overwrite" in output
    assert "1 of 2 succeeded." in output
    assert (work / "a.txt").read_text() == "new"

    saved = tmp_path / "rows.jsonl"
    assert "1 SFT row. This was a preview" in deskhand("export")
    assert "Nothing was saved" in deskhand("export", "--format", "dpo", "--save", str(saved), code=1)
    failed = api.get("agent/tasks")["tasks"][1]["id"]
    deskhand("rate", failed, "up")
    assert deskhand("export", "--save", str(saved), "--json")["rows"] == 2
    assert "there already" in deskhand("export", "--save", str(saved), code=1)
    assert json.loads(saved.read_text().splitlines()[0])["task"] == failed
    assert "tokens  free" in deskhand("usage")

    api.http.close()
    server.terminate()
    server.wait(30)
    handoff.write_text("## Computed Golden Path\n1. Succeed\n")
    model.step = lambda request: finish()
    assert deskhand("orchestrate", str(handoff), "--json")["entries"][0]["status"] == "completed"
