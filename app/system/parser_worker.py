"""The child side of `parser_process`.

The worker first prints its process id, which signals readiness. It then reads one JSON path from each line of
stdin, and answers with lines of JSON (a list of records, or an error object) followed by an empty line.
"""

import itertools
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from app.protocol.errors import DeskhandError, SizeLimitError

BATCH_SIZE = 100  # records in a line; the app holds the GIL while it decodes one

type Parser = Callable[[Path], Iterable[object]]


def serve_requests(parse: Parser) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C also reaches the app, which then kills the worker
    warnings.simplefilter("ignore")  # parser warnings concern the user's file
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        for message in _build_messages(parse, Path(json.loads(line))):
            print(json.dumps(message, default=vars, separators=(",", ":")))
        print(flush=True)


def _build_messages(parse: Parser, path: Path) -> Iterator[object]:
    try:
        yield from itertools.batched(parse(path), BATCH_SIZE, strict=False)
    except DeskhandError as error:
        yield {"message": str(error), "is_size_limit": isinstance(error, SizeLimitError)}
    except Exception as error:
        yield {"message": f"{path} could not be parsed ({type(error).__name__}: {error})."}
