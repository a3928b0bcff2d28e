"""An HTTP connection with no request deadline, which times out only if the server is unresponsive."""

import contextlib
import select
import socket
from collections.abc import Buffer
from http.client import HTTPConnection

PROBE_INTERVAL_SECONDS = 2.0
RESPONSE_TIMEOUT_SECONDS = 15.0


class _ProbingSocket(socket.socket):
    def recv_into(self, buffer: Buffer, nbytes: int = 0, flags: int = 0) -> int:
        while not select.select([self], [], [], PROBE_INTERVAL_SECONDS)[0]:
            self._probe_server()
        return super().recv_into(buffer, nbytes, flags)

    def _probe_server(self) -> None:
        """A response with any status shows that the server's event loop runs."""
        host, port = self.getpeername()
        probe = HTTPConnection(host, port, RESPONSE_TIMEOUT_SECONDS)
        # A server that is shutting down refuses the probe, and then closes this socket too.
        with contextlib.closing(probe), contextlib.suppress(ConnectionError):
            probe.request("HEAD", "/")
            probe.getresponse().close()


class ProbingConnection(HTTPConnection):
    """Raises TimeoutError when neither the request nor a probe gets a response.

    A fixed timeout is unsuitable: a chat reply or an approval can take minutes.
    """

    def connect(self) -> None:
        self.timeout = RESPONSE_TIMEOUT_SECONDS
        super().connect()
        self.sock = _ProbingSocket(fileno=self.sock.detach())
        self.sock.settimeout(RESPONSE_TIMEOUT_SECONDS)
