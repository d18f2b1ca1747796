"""Where a server listens, and who may use it."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

from hearabouts.errors import UsageError
from hearabouts.web.guard import is_loopback


@dataclass(frozen=True)
class Access:
    """The options --host, --port, --token and --allow-host. A combination that is not safe cannot be built."""

    host: str
    port: int
    token: str | None
    names: Sequence[str]

    def __post_init__(self) -> None:
        token = self.token
        if not token and (self.names or not is_loopback(self.host)):
            raise UsageError(
                f"Others could reach the server at {self.names[0] if self.names else self.host}, so it needs a token. "
                "Set HEARABOUTS_TOKEN to a long secret."
            )
        if token and not (token.isascii() and token.isprintable() and token == token.strip()):
            raise UsageError("The token must be plain ASCII, without spaces at its ends.")

    @property
    def host_names(self) -> frozenset[str]:
        """The names that a request's Host may have, besides loopback."""
        if not self.token:
            return frozenset()
        machine = socket.gethostname()
        return frozenset(name.lower() for name in (self.host, machine, f"{machine}.local", *self.names))
