"""Binds a configured or default loopback port."""

from collections.abc import Callable

from app.protocol.errors import ConflictError


def bind_port[T](
    try_bind: Callable[[int], T], configured_port: int | None, default_port: int, variable_name: str
) -> T:
    """Fall back to a free port if `default_port` is in use. An unusable `configured_port` is an error."""
    try:
        return try_bind(default_port if configured_port is None else configured_port)
    except OSError as error:
        if configured_port is None:
            return try_bind(0)
        raise ConflictError(
            f"Cannot listen on port {configured_port} ({variable_name}): {error.strerror}. Choose another."
        ) from error
