import socket

import pytest
import zmq

from app.bridge import ports
from app.protocol.errors import ConflictError
from tests.support.app import wait_until
from tests.support.bridge import inject_faults


@pytest.mark.parametrize(("link", "kind"), [("to_agent", "analyze_request"), ("to_main", "analyze_ack")])
def test_lost_request_or_ack_starts_one_task(agent, model, link, kind):
    inject_faults(getattr(agent.runtime.bridge, link), kind, iter([0, 2]))
    assert len(agent.send_message("Please count")["task_ids"]) == 1
    assert len(model.list_requests("assessment")) == 1
    assert not agent.list_messages(role="notice")


def test_user_is_notified_after_two_attempts_and_conversation_end_retries(agent):
    sent = inject_faults(agent.runtime.bridge.to_agent, "analyze_request", iter([0, 0]))
    agent.send_message("Please count")
    assert len(sent) == 2
    assert sent[0].event_id == sent[1].event_id
    assert "did not acknowledge" in agent.list_messages(role="notice")[0]
    agent.post("chat/c/end")
    assert wait_until(lambda: agent.list_messages(role="result")) == ["Done."]


def test_result_arrives_once_though_it_is_lost_repeated_and_not_acknowledged(agent):
    results = inject_faults(agent.runtime.bridge.to_main, "task_result", iter([0, 3]))
    acks = inject_faults(agent.runtime.bridge.to_agent, "result_ack", iter([0, 0, 0]))
    agent.send_message("Please count")
    wait_until(lambda: len(acks) == 4)
    assert len(results) == 3
    assert agent.list_messages(role="result") == ["Done."]


@pytest.mark.parametrize(("link", "kind"), [("to_main", "task_result"), ("to_agent", "result_ack")])
def test_result_arrives_once_across_a_restart(launch, link, kind):
    api = launch()
    lost = inject_faults(getattr(api.runtime.bridge, link), kind, iter([0] * 99))
    api.send_message("Please count")
    wait_until(lambda: lost)
    launch.quit()
    api = launch()
    api.send_message("Please count again")
    wait_until(lambda: api.get("chat/c/messages")["messages"][-1]["role"] == "result")
    assert api.list_messages(role="result") == ["Done.", "Done."]


@pytest.mark.parametrize("curve", [False, True])
def test_unauthenticated_socket_cannot_connect(agent, curve):
    with zmq.Context() as context:
        for link, kind in zip(agent.runtime.bridge.socket_pairs, (zmq.SUB, zmq.PULL, zmq.PULL), strict=True):
            with context.socket(kind) as client_socket, client_socket.get_monitor_socket() as monitor:
                client_socket.linger = 0
                if curve:
                    client_socket.curve_publickey, client_socket.curve_secretkey = zmq.curve_keypair()
                    client_socket.curve_serverkey = zmq.curve_keypair()[0]
                client_socket.connect(f"tcp://127.0.0.1:{link.port}")
                socket_events = []
                while zmq.EVENT_DISCONNECTED not in socket_events:
                    socket_events.append(int.from_bytes(monitor.recv_multipart()[0][:2], "little"))
                assert zmq.EVENT_HANDSHAKE_SUCCEEDED not in socket_events
                client_socket.disable_monitor()
    assert agent.send_message("Please count")["task_ids"]


def test_busy_default_port_falls_back_and_busy_configured_port_fails():
    def bind_socket(port):
        return socket.create_server(("127.0.0.1", port))

    with bind_socket(0) as bound_socket:
        port = bound_socket.getsockname()[1]
        with ports.bind_port(bind_socket, None, port, "VARIABLE") as other:
            assert other.getsockname()[1] != port
        with pytest.raises(ConflictError, match=rf"port {port} \(VARIABLE\)"):
            ports.bind_port(bind_socket, port, 0, "VARIABLE")
