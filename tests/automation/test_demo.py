def test_demo_needs_consent_for_its_switches_and_no_model(app):
    app.set_channel_switch(False)
    assert "switched off" in app.post_expecting_error("agent/demo", 409)
    assert app.get("agent/routines") == {"routines": []}
    agent = app.runtime.agent
    task = app.wait_for_status(
        agent.run_blocking(app.runtime.demo.run_demo(switch_on=True, step_delay_seconds=0)).id, "completed"
    )
    assert "Cedar, 8 seats, free for Spring planning on Thursday" in task["result"]
    assert "no model was used" in task["result"]
    assert task["usage"]["requests"] == 0
    [sample] = app.get("agent/routines")["routines"]
    other = app.post(f"agent/routines/{sample['name']}/run", params={"people": 12})
    assert "Maple" in app.wait_for_status(other["id"], "completed")["result"]
