"""Starting one sandbox before a run, so that what this machine lacks is said once, and early."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from alphadiana.errors import AttemptFailed, SetupError
from alphadiana.sandboxes.base import Sandbox
from alphadiana.sandboxes.box import Box
from alphadiana.sandboxes.containers import guest
from alphadiana.sandboxes.network import REMEDY


def try_out(sandbox: Sandbox, environment: dict[str, Any]) -> Box:
    """Start and close a box. What it needs is installed now, as compute nodes may be offline."""

    async def start() -> Box:
        async with guest.own_box(sandbox, environment) as box:
            await box.try_out()
            return box

    try:
        with ThreadPoolExecutor(1) as pool:  # the caller's thread may already have an event loop
            return pool.submit(asyncio.run, start()).result()
    except AttemptFailed as error:
        is_network = "/dev/net/tun" in str(error) or "slirp4netns" in str(error)
        hint = f"\n{REMEDY}" if is_network else ""
        raise SetupError(f"{sandbox.name} cannot start a sandbox here: {error}{hint}") from None
