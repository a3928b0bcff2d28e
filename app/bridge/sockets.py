"""The three ZeroMQ socket pairs between the Main Server and the Agent Server."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable

import zmq
from pydantic import TypeAdapter, ValidationError

from app.bridge import ports
from app.config.settings import Environment
from app.protocol.events import Event

log = logging.getLogger(__name__)
_EVENT_ADAPTER: TypeAdapter[Event] = TypeAdapter(Event)
HANDSHAKE_TIMEOUT_MS = 5000


class SocketPair:
    """A one-way connection: a sending socket for one thread, and a receiving socket with its own thread."""

    def __init__(self, sender: zmq.Socket[bytes], receiver: zmq.Socket[bytes], port: int) -> None:
        self.port = port
        self._sender = sender
        self._receiver = receiver
        self._thread: threading.Thread | None = None

    def send_event(self, event: Event) -> None:
        """Never blocks, and may drop `event`. Use ReliableSender for an event that must be delivered."""
        try:
            self._sender.send(_EVENT_ADAPTER.dump_json(event), zmq.NOBLOCK)
        except zmq.Again:
            log.warning("Dropped a %s event: the send on port %d would block", event.type, self.port)

    def start_receiving(self, loop: asyncio.AbstractEventLoop, handler: Callable[[Event], None]) -> None:
        def receive_events() -> None:
            with self._receiver, contextlib.suppress(zmq.ContextTerminated):
                while True:
                    try:
                        loop.call_soon_threadsafe(
                            handler, _EVENT_ADAPTER.validate_json(self._receiver.recv())
                        )
                    except ValidationError:
                        log.error("Dropped a message on port %d: it is not a valid event", self.port)

        self._thread = threading.Thread(target=receive_events, name=f"bridge-{self.port}", daemon=True)
        self._thread.start()

    def close_sockets(self) -> None:
        self._sender.close()
        if not self._thread:
            self._receiver.close()


class Bridge:
    """A CURVE peer must know the listening side's public key, and the handshake never carries it.

    Both key pairs are generated here and stay in this process, so no other process can read or inject events.
    """

    def __init__(self, environment: Environment) -> None:
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._server_keys = zmq.curve_keypair()
        self._client_keys = zmq.curve_keypair()
        self._environment = environment
        try:
            # XPUB is a PUB that reports when its subscriber has connected, so the first event is not lost.
            self.lifecycle = self._create_socket_pair(zmq.XPUB, zmq.SUB, "zmq_session_pub_port", 48961)
            self.to_main = self._create_socket_pair(zmq.PUSH, zmq.PULL, "zmq_agent_push_port", 48962)
            self.to_agent = self._create_socket_pair(zmq.PUSH, zmq.PULL, "zmq_analyze_push_port", 48963)
        except BaseException:
            self._context.destroy()
            raise

    @property
    def socket_pairs(self) -> tuple[SocketPair, ...]:
        return self.lifecycle, self.to_main, self.to_agent

    def close(self) -> None:
        """Call after all senders have stopped. Blocks until the receive threads have closed their sockets."""
        for socket_pair in self.socket_pairs:
            socket_pair.close_sockets()
        self._context.term()

    def _create_socket_pair(
        self, sender_type: int, receiver_type: int, setting_name: str, default_port: int
    ) -> SocketPair:
        sender, receiver = self._context.socket(sender_type), self._context.socket(receiver_type)
        sender.sndhwm = receiver.rcvhwm = 100_000
        sender.curve_secretkey = self._server_keys[1]
        sender.curve_server = True
        receiver.curve_publickey, receiver.curve_secretkey = self._client_keys
        receiver.curve_serverkey = self._server_keys[0]

        def bind_sender(port: int) -> int:
            try:
                sender.bind(f"tcp://127.0.0.1:{port or '*'}")
            except zmq.ZMQError as error:
                raise OSError(error.errno, zmq.strerror(error.errno or 0)) from error
            return int(sender.getsockopt_string(zmq.LAST_ENDPOINT).rsplit(":", 1)[1])

        port = ports.bind_port(
            bind_sender,
            getattr(self._environment, setting_name),
            default_port,
            f"DESKHAND_{setting_name.upper()}",
        )
        if receiver_type == zmq.SUB:
            receiver.subscribe(b"")
        receiver.connect(f"tcp://127.0.0.1:{port}")
        if not sender.poll(HANDSHAKE_TIMEOUT_MS, zmq.POLLIN if receiver_type == zmq.SUB else zmq.POLLOUT):
            raise OSError(f"The bridge could not connect to its own port {port}.")
        return SocketPair(sender, receiver, port)
