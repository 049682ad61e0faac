"""The gateway's stages outside a run, for a harness that somebody else starts."""

import asyncio
import io
import sys
import time
import uuid
from pathlib import Path

import msgspec
from aiohttp import web

from alphadiana.endpoint.client import Endpoint
from alphadiana.endpoint.meter import Meter
from alphadiana.endpoint.request import Body
from alphadiana.errors import AlphaDianaError, BudgetSpent
from alphadiana.gateway.relay import Relay
from alphadiana.gateway.server import GatewayServer
from alphadiana.gateway.tool_filter import ToolFilter, merge_system_messages
from alphadiana.records import Blob


class Proxy(GatewayServer):
    """With `record`, it appends to calls.jsonl and logprobs.jsonl in that folder."""

    def __init__(
        self,
        endpoint: Endpoint,
        tool_filter: ToolFilter,
        *,
        token: str,
        record: Path | None,
        merges_system: bool,
    ) -> None:
        super().__init__(endpoint.models, token)
        self.requests = 0
        self._endpoint, self._filter = endpoint, tool_filter
        self._record, self._merges_system = record, merges_system

    async def chat(self, body: Body, request: web.BaseRequest) -> web.StreamResponse:
        relay = Relay(request, body, self._filter.edit_reply)
        blocks: list[bytes] = []

        def keep(block: bytes) -> Blob:
            blocks.append(block)
            return Blob(0, len(block))

        meter = Meter(self._endpoint.config, keep=keep if self._record else None)
        self.requests += 1
        try:
            body = self._filter.apply(body)
            if self._merges_system:
                body["messages"] = merge_system_messages(body["messages"])
            try:
                reply = await self._endpoint.chat(body, meter, listener=relay.listener)
            finally:
                if self._record:
                    await asyncio.shield(_append(self._record, meter, blocks))
        except AlphaDianaError as error:
            if not isinstance(error, BudgetSpent):
                print(f"error: {error}", file=sys.stderr)
            return await relay.fail(error)
        return await relay.finish(reply)


async def _append(folder: Path, meter: Meter, blocks: list[bytes]) -> None:
    call_id = uuid.uuid4().hex
    with (folder / "calls.jsonl").open("ab") as file:
        for index, call in enumerate(meter.calls):
            line = {"call_id": call_id, "call_index": index, "time": time.time()}
            counts = msgspec.structs.asdict(call)
            del counts["serial"]
            file.write(msgspec.json.encode(line | counts) + b"\n")
    if blocks:
        lines = await asyncio.to_thread(_token_lines, blocks, call_id)
        with (folder / "logprobs.jsonl").open("ab") as file:
            file.write(lines)


def _token_lines(blocks: list[bytes], call_id: str) -> bytes:
    import polars as pl

    from alphadiana.endpoint.logprobs import to_frame

    lines = io.BytesIO()
    to_frame(blocks).select(pl.lit(call_id).alias("call_id"), pl.all()).write_ndjson(lines)
    return lines.getvalue()
