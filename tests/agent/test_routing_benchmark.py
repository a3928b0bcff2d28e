from benchmarks import routing
from tests.support.app import build_environment


def test_model_without_tool_calls_misses_every_request(model, tmp_path, monkeypatch, capsys):
    for name, value in build_environment(tmp_path, model).items():
        monkeypatch.setenv(name, value)
    model.assessment = lambda request: "Nothing to do."
    routing.main()
    summary = "right: 42, false start: 0, miss: 45, wrong channel: 0, wrong cancel or correction: 13"
    assert capsys.readouterr().out.splitlines()[-1] == summary


def test_extra_task_is_classified_as_false_start():
    assert routing.classify_actions("swarm", ["swarm", "swarm"]) == "false start"
    assert routing.classify_actions("cancel", ["swarm", "cancel"]) == "false start"
    assert routing.classify_actions("swarm", ["browser_use"]) == "wrong channel"
