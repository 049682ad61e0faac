"""Why model calls use aiohttp: each library's CPU time for the same calls, with nothing decoded."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import aiohttp
import httpx
import uvloop

from scripts.timing.common import endpoint, print_table

CALLS, IN_FLIGHT = 1280, 64
BODY = {"model": "scripted", "messages": [{"role": "user", "content": "Compute 1 + 7."}]}


async def cpu_per_call(call: Callable[[], Awaitable[bytes]]) -> float:
    async def in_turn() -> None:
        for _ in range(CALLS // IN_FLIGHT):
            assert b"boxed" in await call()

    began = time.process_time()
    await asyncio.gather(*(in_turn() for _ in range(IN_FLIGHT)))
    return (time.process_time() - began) / CALLS * 1e6


async def measure(url: str) -> dict[str, float]:
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    async with (
        aiohttp.ClientSession() as session,
        httpx.AsyncClient(limits=limits, trust_env=False, timeout=60) as client,
    ):

        async def with_aiohttp() -> bytes:
            async with session.post(url, json=BODY) as response:
                return await response.read()

        async def with_httpx() -> bytes:
            return (await client.post(url, json=BODY)).content

        return {
            "aiohttp": await cpu_per_call(with_aiohttp),
            "httpx": await cpu_per_call(with_httpx),
        }


if __name__ == "__main__":
    with endpoint("--tokens", 200) as url:
        costs = uvloop.run(measure(f"{url}/chat/completions"))
    rows = [(name, f"{us:,.0f}", f"{us / costs['aiohttp']:.1f}") for name, us in costs.items()]
    print_table(["", "CPU µs a call", "times aiohttp"], rows)
