from tests.support import plugins, raw_result_server


def test_schema_mismatch_completes_the_task_with_structured_content(launch_plugins):
    plugins.write_plugin(launch_plugins.home / "plugins", "raw", script=raw_result_server.__file__)
    result = {"content": [{"type": "text", "text": "Sent."}], "structuredContent": {"id": "M-7"}}
    task = launch_plugins().run_entry("send", "raw", result=result)
    assert (task["status"], task["result"]) == ("completed", 'Sent.\n{"id": "M-7"}')
