"""The line to the harness: JSON messages on descriptor 3."""

import os
from json import dumps, loads
from typing import Any

MEMORY_DESCRIPTOR = 4
_CHANNEL_DESCRIPTOR = 3

Message = dict[str, Any]


class Channel:
    def __init__(self) -> None:
        # Both last as long as the process.
        self._reader = open(_CHANNEL_DESCRIPTOR, "rb", closefd=False)  # noqa: SIM115
        self._writer = open(_CHANNEL_DESCRIPTOR, "wb", closefd=False)  # noqa: SIM115

    def receive(self) -> Message | None:
        """None once the harness has hung up."""
        line = self._reader.readline()
        return loads(line) if line else None

    def send_and_wait(self, line: bytes) -> None:
        """For the start of a window, which is an empty line."""
        self.send_line(line)
        os.read(_CHANNEL_DESCRIPTOR, 1)

    def send_line(self, line: bytes) -> None:
        self._writer.write(line)
        self._writer.flush()

    def send(self, message: Message) -> None:
        self.send_line(dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")
