"""Telling a server that is down from a request that fails, and waiting for it to come back."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from alphadiana.endpoint.faults import RequestError
from alphadiana.endpoint.server import Server
from alphadiana.errors import Halt
from alphadiana.util.machine import MACHINE

Probe = Callable[[Server], Awaitable[object]]

_MAX_PAUSE = 10
_SUSPICIOUS_STREAK = 8  # this many calls failing alike on a server, with no success between them
LONG_SILENCE = 30


class Outages:
    """Shares the load among the servers that are up. One probe at a time goes to each.

    `ask_for_one_token` is the surer probe, since a proxy or a hung engine still lists its models,
    but it is not free, so it is kept for when there is reason to doubt.
    """

    def __init__(self, servers: list[Server], patience: float, ask_for_one_token: Probe) -> None:
        self._servers, self._patience, self._ask = servers, patience, ask_for_one_token
        self._down: dict[Server, tuple[float, RequestError]] = {}
        self._streaks: dict[Server, dict[object, set[object]]] = {}
        self._has_succeeded = False
        self._probes: dict[tuple[Server, Probe], asyncio.Task[RequestError | None]] = {}
        self._watchers: set[asyncio.Task[None]] = set()

    @property
    def problem(self) -> str:
        """Why nothing can be sent now, if so."""
        down = list(self._down.items())
        if len(down) < len(self._servers):
            return ""
        server, (_, fault) = down[0]
        return f"the endpoint {server.name} is down: {fault}"

    def pick(self, preferred: Server | None = None) -> Server | None:
        if preferred and preferred not in self._down and not self._streaks.get(preferred):
            return preferred
        up = [server for server in self._servers if server not in self._down]
        if preferred in up and len(up) > 1:
            up.remove(preferred)  # it has just failed
        return min(up, key=lambda server: len(server.in_flight), default=None)

    async def wait(self) -> Server:
        while not (server := self.pick()):
            since = max(since for since, _ in self._down.values())
            if MACHINE.now() - since > self._patience:
                raise Halt(f"{self.problem}. Gave up after {self._patience:g} s.")
            await asyncio.sleep(0.1)
        return server

    def succeeded(self, server: Server) -> None:
        self._has_succeeded = True
        self._streaks.pop(server, None)

    async def is_down(
        self, server: Server, fault: RequestError, call: object, *, last: bool, for_good: bool
    ) -> bool:
        """Whether to blame the server for this fault. Raises Halt if it refuses every request.
        `last`: the call has no retry left. `for_good`: nor will its sample have, if it fails."""
        is_streak = self._extend_streak(server, fault.status, call)
        if fault.retryable and fault.status != 429 and await self.confirm(server, Server.models):
            return True
        locked_out = fault.status in (403, 404, 405) or 300 <= (fault.status or 0) < 400
        doubtful = for_good or (locked_out and not self._has_succeeded)
        if (last and doubtful) or (is_streak and (last or len(self._servers) > 1)):
            return await self._fails_a_trial(server)
        return False

    async def is_hung(self, server: Server, silent_since: float, patience: float) -> bool:
        """Whether to blame the server for a call that had heard nothing since `silent_since` when
        its attempt ran out of time. `patience` is the time that the attempt had."""
        quiet, silence = (MACHINE.now() - t for t in (server.heard_at, silent_since))
        if server not in self._down and min(quiet, silence) < min(patience / 4, LONG_SILENCE):
            return False
        waits: list[float] = []
        while len(waits) < 2:
            began = MACHINE.now()
            if await self._fails_a_trial(server):
                return True
            waits.append(MACHINE.now() - began)
            if waits[0] < 1:
                return False
        return waits[1] < waits[0] / 4  # it hung until a moment ago, and is not merely slow

    async def confirm(self, server: Server, probe: Probe) -> bool:
        """If `probe` fails, the server counts as down until it passes."""
        if server in self._down:
            return True
        key = (server, probe)
        if key not in self._probes or self._probes[key].done():
            self._probes[key] = asyncio.create_task(_fault_of(probe(server)))
        fault = await asyncio.shield(self._probes[key])
        if fault and not fault.retryable:
            raise refusal(server, fault)
        if fault and server not in self._down:
            self._down[server] = (MACHINE.now(), fault)
            self._watchers.add(asyncio.create_task(self._watch(server, probe)))
        return fault is not None

    def close(self) -> None:
        for task in (*self._watchers, *self._probes.values()):
            task.cancel()

    def _extend_streak(self, server: Server, kind: object, call: object) -> bool:
        streak = self._streaks.setdefault(server, defaultdict(set))[kind]
        streak.add(call)
        return len(streak) >= _SUSPICIOUS_STREAK

    async def _fails_a_trial(self, server: Server) -> bool:
        if not (failed := await self.confirm(server, self._ask)):
            self._streaks.pop(server, None)
        return failed

    async def _watch(self, server: Server, probe: Probe) -> None:
        pause = 0.25
        while True:
            await asyncio.sleep(pause)
            fault = await _fault_of(probe(server))
            if not (fault and fault.retryable):
                del self._down[server]
                self._streaks.pop(server, None)
                return
            pause = min(pause * 1.5, _MAX_PAUSE, max(self._patience / 10, 0.25))


def refusal(server: Server, fault: RequestError) -> Halt:
    if fault.status == 401:
        hint = "Check the API key, and that it was given for this address: set api_key beside it."
    elif fault.denies_account:
        hint = "The account has no credit left."
    else:
        hint = "Check api_base, model and the sampling settings."
    return Halt(f"the endpoint {server.name} refuses us: {fault}. {hint}")


async def _fault_of(request: Awaitable[object]) -> RequestError | None:
    try:
        await request
    except RequestError as fault:
        return fault
    return None
