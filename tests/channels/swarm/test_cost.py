import pytest

from app.config.settings import PROVIDER_URLS, ModelSettings
from app.models.model import Message, Reply
from app.models.prices import calculate_cost
from app.protocol.task import Usage
from tests.support.swarm import build_delegation

# Each scripted reply has 7 tokens, and so costs 7 cents.
PRICED = "[tiers.frontier]\nprice = { input = 0, output = 10000 }\n"
LOCAL_LIBRARIAN = "[roles]\nlibrarian = 'local'\n"


def test_cost_is_reported_by_agent_task_and_tier(start_swarm):
    swarm = start_swarm(PRICED + LOCAL_LIBRARIAN)
    completed_task = swarm.run_task("Ask", [build_delegation("librarian", "a")])
    assert [(run["tier"], Usage(**run["usage"]).formatted_cost) for run in completed_task["agents"]] == [
        ("frontier", "$0.1400"),
        ("local", "free"),
    ]
    usage_report = swarm.api.get("agent/usage")
    assert [(row["tier"], row["usage"]["requests"]) for row in usage_report["usage"]] == [
        ("frontier", 2),
        ("local", 1),
    ]
    assert usage_report["total"]["cost"] == completed_task["usage"]["cost"] == pytest.approx(0.14)


def test_unpriced_cloud_model_has_unknown_cost(start_swarm, model):
    model.models["big:cloud"] = ["completion", "tools"]
    swarm = start_swarm('[tiers.frontier]\nname = "big:cloud"')
    usage = Usage(**swarm.run_task("Go")["usage"])
    assert (usage.formatted_cost, usage.unpriced_tokens) == ("unknown", usage.total_tokens)
    assert (usage + Usage(cost=2)).formatted_cost == "$2.00 + unknown"


def test_a_well_known_model_has_its_list_price():
    choice = ModelSettings(provider="openai", name="gpt-4o", url=PROVIDER_URLS["openai"])
    reply = Reply(Message("assistant", ""), Usage(input_tokens=1_000_000))
    assert calculate_cost(reply, choice, "gpt-4o", cloud=True) == 2.5


def test_task_cost_limit_includes_sub_agents(start_swarm):
    swarm = start_swarm(PRICED + "[limits]\ncost = 0.1")
    completed_task = swarm.run_task(
        "Ask", [build_delegation("librarian", "a")], [build_delegation("librarian", "b")]
    )
    assert completed_task["error"] == "It reached the limit of $0.1 (limits.cost)."
    assert len(swarm.model.requests) == 2


def test_daily_cost_limit_includes_sub_agents(start_swarm):
    swarm = start_swarm(PRICED + "[roles]\norchestrator = 'local'\n[limits]\ncost_per_day = 0.05")
    assert swarm.run_task("One", [build_delegation("librarian", "a")])["status"] == "completed"
    assert "limits.cost_per_day" in swarm.run_task("Two", [build_delegation("librarian", "b")])["error"]
    assert swarm.run_task("Free")["status"] == "completed"
