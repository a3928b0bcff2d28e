"""A reverse proxy on loopback that injects one fault into the requests to an application."""

import http.client
import re
from enum import StrEnum
from urllib.parse import urlsplit

from tests.support.servers import Response, Server

SLOW_READ_SECONDS = 1.5
SLOW_WRITE_SECONDS = 6  # longer than the 5 s that a page is given to settle
HOP_BY_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding", "content-length")
EVENT_STREAM = "text/event-stream"
SERVER_ERROR = Response("<h1>Internal Server Error</h1>", 500)


class Fault(StrEnum):
    SLOW_READS = "slow reads"
    SLOW_WRITE = "slow write"
    READ_ERROR = "500 on a read"
    ERROR_BEFORE_COMMIT = "500 before the commit"
    ERROR_AFTER_COMMIT = "500 after the commit"
    DROPPED_REPLY = "dropped reply"
    EXPIRED_SESSION = "expired session"
    DUPLICATE = "duplicate"  # the application itself rejects the write


class FaultProxy(Server):
    """A fault applies to the next write. READ_ERROR applies to the second read, and SLOW_READS to all."""

    def __init__(self, application, server):
        super().__init__()
        self._application, self._upstream = application, server
        self.set_fault(None)

    def set_fault(self, fault):
        self._fault, self._read_count, self.is_injected = fault, 0, False

    def _select_fault(self, handler):
        if handler.command != "GET":
            is_write = not re.search(self._application.read_paths, urlsplit(handler.path).path)
            is_due = (
                is_write and not self.is_injected and self._fault not in (Fault.SLOW_READS, Fault.READ_ERROR)
            )
        elif handler.headers["Sec-Fetch-Dest"] in ("document", "empty"):
            self._read_count += 1
            is_due = self._fault is Fault.SLOW_READS or (
                self._fault is Fault.READ_ERROR and self._read_count == 2
            )
        else:
            is_due = False
        self.is_injected |= is_due
        return self._fault if is_due else None

    def handle_request(self, handler, body):
        if handler.headers["Accept"] == EVENT_STREAM:
            return Response(status=204).send(handler)  # this proxy buffers, and 204 ends an EventSource
        fault = self._select_fault(handler)
        if fault is Fault.EXPIRED_SESSION:
            self._upstream.query_database(self._application.expire_sessions_sql)
        if fault in (Fault.READ_ERROR, Fault.ERROR_BEFORE_COMMIT):
            return SERVER_ERROR.send(handler)
        status, headers, content = self._forward_request(handler, body)
        if fault is Fault.ERROR_AFTER_COMMIT:
            return SERVER_ERROR.send(handler)
        if fault is Fault.DROPPED_REPLY:
            return None
        self.closing.wait(
            {Fault.SLOW_READS: SLOW_READ_SECONDS, Fault.SLOW_WRITE: SLOW_WRITE_SECONDS}.get(fault, 0)
        )
        handler.send_response_only(status)
        for name, value in [*headers, ("Content-Length", len(content))]:
            handler.send_header(name, value)
        handler.end_headers()
        return handler.wfile.write(content)

    def _forward_request(self, handler, body):
        connection = http.client.HTTPConnection(urlsplit(self._upstream.url).netloc, timeout=60)
        try:
            connection.request(handler.command, handler.path, body or None, dict(handler.headers))
            response = connection.getresponse()
            headers = [
                header for header in response.getheaders() if header[0].lower() not in HOP_BY_HOP_HEADERS
            ]
            return response.status, headers, response.read()
        finally:
            connection.close()
