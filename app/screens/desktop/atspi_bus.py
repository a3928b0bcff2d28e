"""A connection to the AT-SPI bus. Interface names are given without their `org.a11y.atspi.` prefix."""

from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from app.screens.desktop.tree import normalize_label

Address = tuple[str, str]
CALL_TIMEOUT_SECONDS = 3
BUS_ADDRESS = DBusAddress("/org/a11y/bus", "org.a11y.Bus", "org.a11y.Bus")
CALL_ERRORS = (DBusErrorResponse, TimeoutError)


class AtspiBus:
    def __init__(self) -> None:
        with open_dbus_connection() as session:
            reply = session.send_and_get_reply(
                new_method_call(BUS_ADDRESS, "GetAddress"), timeout=CALL_TIMEOUT_SECONDS * 3
            )
        self._connection = open_dbus_connection(unwrap_msg(reply)[0])

    def close_connection(self) -> None:
        self._connection.close()

    def get_cell_address(self, table: Address, row: int, column: int) -> Address:
        bus, path = self.call_method(table, "Table.GetAccessibleAt", "ii", row, column)
        return bus, path

    def get_name(self, address: Address) -> str:
        return normalize_label(self.get_property(address, "Accessible.Name"))

    def get_extents(self, address: Address) -> tuple[int, int, int, int]:
        x, y, width, height = self.call_method(address, "Component.GetExtents", "u", 0)
        return x, y, width, height

    def get_property(self, address: Address, name: str) -> Any:
        interface, member = f"org.a11y.atspi.{name}".rsplit(".", 1)
        return self._send_message(address, "org.freedesktop.DBus.Properties.Get", "ss", (interface, member))[
            1
        ]

    def set_property(self, address: Address, name: str, signature: str, value: object) -> None:
        interface, member = f"org.a11y.atspi.{name}".rsplit(".", 1)
        arguments = (interface, member, (signature, value))
        self._send_message(address, "org.freedesktop.DBus.Properties.Set", "ssv", arguments)

    def call_method(
        self, address: Address, name: str, signature: str | None = None, *arguments: object
    ) -> Any:
        return self._send_message(address, f"org.a11y.atspi.{name}", signature, arguments)

    def _send_message(
        self, address: Address, name: str, signature: str | None, arguments: tuple[object, ...]
    ) -> Any:
        interface, member = name.rsplit(".", 1)
        target = DBusAddress(address[1], address[0] or "org.a11y.atspi.Registry", interface)
        call = new_method_call(target, member, signature, arguments)
        reply = self._connection.send_and_get_reply(call, timeout=CALL_TIMEOUT_SECONDS)
        return next(iter(unwrap_msg(reply)), None)
