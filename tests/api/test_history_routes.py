from tests.support.app import ScriptedTaskDriver
from tests.support.model import finish


def test_a_task_is_corrected_found_repeated_and_deleted(agent, model):
    driver = ScriptedTaskDriver(agent, model, "Count the crème brûlée")
    task = f"agent/tasks/{driver.id}"
    assert "empty" in agent.post_expecting_error(f"{task}/correct", 400, text=" ")
    agent.post(f"{task}/correct", text="only the big ones")
    assert driver.call_tool("add", amount=1).endswith("only the big ones")
    assert agent.http.delete(f"/api/{task}").status_code == 409
    driver.finish_task("Seven")
    assert "has ended" in agent.post_expecting_error(f"{task}/correct", 409, text="late")

    def search_task_ids(**query):
        return [match["id"] for match in agent.get("agent/search", **query)["tasks"]]

    assert search_task_ids(query="CREME seven") == [driver.id]
    assert search_task_ids(query="creme", status="failed") == search_task_ids(query="eight") == []
    assert agent.http.get("/api/agent/search?status=fine").status_code == 400
    assert agent.http.get(f"/api/{task}/steps/1/picture").status_code == 404

    model.step = lambda request: finish("Again")
    repeated = agent.wait_for_status(agent.post(f"{task}/repeat")["id"], "completed")
    assert (repeated["instruction"], repeated["result"]) == ("Count the crème brûlée", "Again")
    assert agent.http.delete(f"/api/{task}").json() == {"deleted": driver.id}
    assert agent.http.get(f"/api/{task}").status_code == 404
    assert search_task_ids(query="creme") == [repeated["id"]]


def test_a_conversation_is_renamed_and_deleted(api):
    api.send_message("Hello")
    assert api.post("chat/c/rename", title="Greetings")["title"] == "Greetings"
    assert api.http.delete("/api/chat/c").json() == {"deleted": "c"}
    assert api.get("chat") == {"conversations": []}
    assert api.http.delete("/api/chat/c").status_code == 404
