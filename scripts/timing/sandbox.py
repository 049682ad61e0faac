"""What a sandboxed attempt costs beyond its program: the sandbox, the gateway and the snapshot."""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial

import uvloop

from alphadiana.context import Clock
from alphadiana.endpoint.meter import Meter
from alphadiana.endpoint.model_client import ModelClient
from alphadiana.harness.registry import AgentRegistry
from alphadiana.harness.session import Session
from alphadiana.records import PublicTask
from alphadiana.sandboxes.registry import SandboxRegistry

ATTEMPTS = 100


async def cost(attempt: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    """Median wall and mean CPU milliseconds, the latter with all child processes."""
    await attempt()
    walls, cpu = [], sum(os.times()[:4])
    for _ in range(ATTEMPTS):
        began = time.perf_counter()
        await attempt()
        walls.append(time.perf_counter() - began)
    return statistics.median(walls) * 1000, (sum(os.times()[:4]) - cpu) / ATTEMPTS * 1000


async def measure() -> None:
    agent = AgentRegistry.create("command", {"command": ["true"]})

    async def bare() -> None:
        await (await asyncio.create_subprocess_exec("true")).wait()

    async def sandboxed(sandbox: object) -> None:
        client, clock = ModelClient(meter=Meter(agent.config)), Clock(agent.config.timeout)
        session = Session(client=client, clock=clock, sandbox=sandbox)
        await agent.solve(PublicTask("t", "problem"), session)

    print("| `true` as the agent | wall ms | CPU ms | wall ms beyond bare |\n|---|---|---|---|")
    bare_wall, bare_cpu = await cost(bare)
    print(f"| bare | {bare_wall:.1f} | {bare_cpu:.1f} | |")
    for name in ("bubblewrap", "local"):
        wall, cpu = await cost(partial(sandboxed, SandboxRegistry.create(name, {})))
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {wall - bare_wall:.1f} |")


def main() -> None:
    uvloop.run(measure())


if __name__ == "__main__":
    main()
