"""The one path to a model: every call is sent, retried and metered here."""

import asyncio
import math
import random
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from alphadiana.endpoint.config import REQUEST_TIMEOUT, ModelConfig
from alphadiana.endpoint.faults import RequestError
from alphadiana.endpoint.meter import Meter
from alphadiana.endpoint.outage import LONG_SILENCE, Outages, refusal
from alphadiana.endpoint.request import Body, ServerCapabilities, estimate_tokens, stated_context
from alphadiana.endpoint.served import ServedModel
from alphadiana.endpoint.server import Listener, Server, listed_context_length, new_http_session
from alphadiana.endpoint.stream import Event, Reply, split_reasoning
from alphadiana.errors import (
    AttemptFailed,
    BudgetSpent,
    CutByOutage,
    Halt,
    MachineShort,
    ProviderFailed,
)
from alphadiana.records import Step
from alphadiana.util.machine import MACHINE, NO_FILES

if TYPE_CHECKING:
    from alphadiana.endpoint.logprobs import CallLogprobs

OUTAGE_TIMEOUT = 600
_FIRST_BACKOFF, _MAX_BACKOFF, _MAX_RETRY_AFTER = 0.5, 30, 600
_MAX_OUTAGES_PER_CALL = 5  # a request that keeps crashing the server must end some time
_MAX_REWRITES = 120
_TOO_FEW = re.compile(r"max_(completion_|output_)?tokens")


class Endpoint:
    """Use it with `async with`. With `impose=False` a request keeps its own sampling settings,
    output limit and `stream`, and the config only fills in what it leaves out."""

    def __init__(
        self,
        config: ModelConfig,
        *,
        outage_timeout: float = OUTAGE_TIMEOUT,
        impose: bool = True,
        served: ServedModel | None = None,
    ) -> None:
        self.config, self._impose, self._served = config, impose, served or ServedModel()
        self.models: list[dict[str, Any]] = []
        self._http = new_http_session()
        self._servers = [Server(address, config, self._http) for address in config.addresses]
        self.outages = Outages(self._servers, outage_timeout, self._ask_for_one_token)
        self.capabilities = ServerCapabilities(config, config.context_length, impose)

    async def __aenter__(self) -> Self:
        """Raises Halt if the key is refused, or if no server comes up in `outage_timeout`."""
        try:
            await self._list_models()
            listed = listed_context_length(self.models, self.config.model)
            self._check_context(listed)
        except BaseException:
            await self.__aexit__()
            raise
        self.capabilities = ServerCapabilities(
            self.config, self.config.context_length or listed, self._impose
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.outages.close()
        await self._http.close()

    @property
    def arriving_tokens(self) -> int:
        """Received so far by the calls in flight. Safe to read from another thread."""
        replies = (reply for server in self._servers for reply in server.in_flight.copy())
        return sum(reply.seen_tokens for reply in replies)

    async def chat(
        self,
        request: Body,
        meter: Meter,
        *,
        listener: Listener | None = None,
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> Reply:
        """Make one turn of an attempt. Raises BudgetSpent, AttemptFailed or Halt.

        `on_step` gets the reply, or what had arrived of it when the call was cancelled. `listener`
        gets the events as they come; what it has heard cannot be taken back, so a stream that
        breaks after that is not tried again.
        """
        meter.begin_turn()
        try:
            reply = await self._try_until_answered(request, meter, listener, on_step)
        except AttemptFailed as failure:
            meter.note_failure(request, failure)
            raise
        except Halt as halt:
            meter.halt = halt
        if meter.halt:
            raise meter.halt
        meter.note_reply(request)
        return reply

    async def _try_until_answered(
        self,
        request: Body,
        meter: Meter,
        listener: Listener | None,
        on_step: Callable[[Step], None],
    ) -> Reply:
        had_last_chance = asked_twice = False
        failures = outages = rewrites = 0
        ceiling, logprobs, heard = meter.tokens_left, meter.keep is not None, False
        this_call = object()

        async def listen(events: list[Event]) -> None:
            nonlocal heard
            heard = True
            assert listener
            await listener(events)

        while True:
            server = await self._choose_server(meter)
            body = self.capabilities.body(request, meter.seed, logprobs)
            if limit := self.capabilities.first_limit(body):
                limit = body[self.capabilities.limit_field] = min(limit, ceiling or limit)
                meter.output_limit = limit
            began = meter.clock.elapsed
            try:
                reply = await self._call(server, body, meter, listener and listen, on_step)
            except RequestError as caught:
                fault = caught
            else:
                self.outages.succeeded(server)
                accepted = (limit or 0) + (reply.step.input_tokens or 0)
                server.largest_accepted = max(server.largest_accepted, accepted)
                if reply.finish_reason == "length" and reply.step.output_tokens != limit:
                    await self._look_at_context(server, meter)
                return reply

            meter.clock.rewind(began)
            if not fault.sent and NO_FILES.search(fault.cause):
                raise MachineShort(str(fault))
            if fault.denies_account:
                raise refusal(server, fault)
            if (rewrites := rewrites + 1) <= _MAX_REWRITES:
                if not heard and self.capabilities.learn(body, fault):
                    continue
                if fault.overflows:
                    stated = stated_context(fault)
                    listed = await self._look_at_context(server, meter, stated, body)
                    if stated and stated < listed and not (asked_twice or heard):
                        asked_twice = True  # another server may have taken its place since
                        continue
                    ceiling = self.capabilities.smaller_limit(limit, fault) if limit else 0
                    if ceiling < 1 or meter.calls[-1].seen_tokens or heard:
                        raise BudgetSpent("context")
                    continue
            if "JSON compliant" in fault.cause:  # a logprob that the server cannot write
                logprobs = False
            with meter.clock.paused():
                last = heard or not fault.retryable or failures == self.config.max_retries
                if await self.outages.is_down(
                    server, fault, this_call, last=last, for_good=meter.is_last_chance
                ):
                    if (outages := outages + 1) > _MAX_OUTAGES_PER_CALL:
                        raise ProviderFailed(f"the server went down under each try: {fault}")
                    if heard:
                        raise CutByOutage(str(fault))
                    continue
                is_own = not fault.is_endpoint_wide and (had_last_chance or not fault.retryable)
                if last and meter.is_last_chance and not (is_own or heard or had_last_chance):
                    # The server has just answered a trial. If it fails this request once more,
                    # the cause lies in the request.
                    had_last_chance = True
                    continue
                if last:
                    raise (AttemptFailed if is_own and not heard else ProviderFailed)(str(fault))
                backoff = min(_FIRST_BACKOFF * 2**failures, _MAX_BACKOFF)
                failures += 1
                asked = min(fault.wait, _MAX_RETRY_AFTER)
                await asyncio.sleep(max(asked, backoff * random.uniform(0.5, 1)))

    async def check_timeout(self, meter: Meter) -> None:
        """Raises AttemptFailed if the attempt's time ran out because the server was silent."""
        if not (meter.server and meter.silent_since and meter.clock.limit):
            return
        silence = MACHINE.now() - meter.silent_since
        if await self.outages.is_hung(meter.server, meter.silent_since, meter.clock.limit):
            raise CutByOutage(f"the endpoint {meter.server.name} stopped answering")
        if silence > LONG_SILENCE and meter.calls[-1].seen_tokens:
            raise ProviderFailed("the reply had stalled when the attempt's time ran out")

    async def _look_at_context(
        self, server: Server, meter: Meter, stated: int | None = None, body: Body | None = None
    ) -> int:
        """The context length that the server lists, or 0. Raises Halt if it has shrunk."""
        listed = None
        with meter.clock.paused(), suppress(RequestError):
            listed = listed_context_length(await server.models(), self.config.model)
            self._check_context(listed or stated)
            if stated and body and estimate_tokens(body) < stated / 2:
                # The prompt fits, so the server minds the output limit. Once it did not.
                self._check_context(stated, earlier=max(stated, server.largest_accepted))
        return listed or 0

    def _check_context(self, length: int | None, earlier: int = 0) -> None:
        if self._impose and length and length < (self.config.context_length or math.inf):
            self._served.check_context(length, earlier)

    async def _choose_server(self, meter: Meter) -> Server:
        if not (server := self.outages.pick(meter.server)):
            with meter.clock.paused():
                server = await self.outages.wait()
        meter.server = server
        return server

    async def _call(
        self,
        server: Server,
        body: Body,
        meter: Meter,
        listener: Listener | None,
        on_step: Callable[[Step], None],
    ) -> Reply:
        """One request, metered however it ends."""
        logprobs = self._logprobs_for(body, meter)
        reply = Reply(logprobs.add if logprobs else lambda entries: None)
        limit = body.get(self.capabilities.limit_field)
        silence = self.config.request_timeout
        if not body.get("stream") and silence == REQUEST_TIMEOUT:
            silence += (limit or 0) / 10
        error = "cancelled"
        try:
            await server.send(body, reply, silence, listener)
            error = ""
        except RequestError as fault:
            if fault.sent:
                meter.add(reply.cost(meter.serial, str(fault), refused=fault.refused))
            error = "fault"
            raise
        finally:
            if error != "fault":
                meter.add(call := reply.cost(meter.serial, error))
                meter.silent_since = reply.heard_at if error else None
                self._check_name(reply, meter)
                reply.step = self._step(reply, meter, cut_short=bool(error))
                on_step(reply.step)
                if logprobs:
                    logprobs.flush()
                if logprobs and logprobs.blobs:
                    meter.logprobs.append(logprobs)
                elif meter.keep and self.config.capture_logprobs and not error:
                    meter.notes.add("the server gave no logprobs")
                if limit and (call.output_tokens or 0) > limit + 8:
                    meter.notes.add("the server passed the output limit: see max_tokens_field")
        return reply

    def _check_name(self, reply: Reply, meter: Meter) -> None:
        try:
            self._served.check_name(reply.model if self._impose else "")
        except Halt as halt:
            meter.halt = halt

    def _logprobs_for(self, body: Body, meter: Meter) -> "CallLogprobs | None":
        if not (meter.keep and body.get("logprobs")):
            return None
        from alphadiana.endpoint.logprobs import CallLogprobs

        if (top := body.get("top_logprobs", 0)) < self.config.top_logprobs:
            meter.notes.add(f"the server allows only {top} top_logprobs")
        roles = [message.get("role") for message in body.get("messages", ())]
        latest = roles[::-1][: roles[::-1].index("assistant")] if "assistant" in roles else []
        format, call = self.config.logprobs_format, len(meter.calls)
        return CallLogprobs(meter.keep, format, call, "tool" in latest)

    def _step(self, reply: Reply, meter: Meter, cut_short: bool) -> Step:
        content = reply.content
        thought, message = split_reasoning(content)
        meter.closed_a_thought |= "</think>" in content
        is_cut = cut_short or reply.finish_reason == "length"
        meter.cut_without_tags = is_cut and not (reply.reasoning or "think>" in content)
        if meter.cut_without_tags and self.config.enable_thinking:
            thought, message = message, ""
        call = meter.calls[-1]
        return Step(
            "assistant",
            message,
            reply.reasoning + thought,
            reply.tool_calls,
            call=len(meter.calls) - 1,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
        )

    async def _ask_for_one_token(self, server: Server) -> None:
        body = self.capabilities.body(
            {"messages": [{"role": "user", "content": "Hi"}]}, None, False
        )
        body[self.capabilities.limit_field] = 1
        reply = Reply(lambda entries: None)
        try:
            await server.send(body, reply, min(self.config.request_timeout, 60))
        except RequestError as fault:
            # A server that finds one token too few for a reply is there all the same.
            if not (reply.finish_reason or (fault.status == 400 and _TOO_FEW.search(fault.cause))):
                raise

    async def _list_models(self) -> None:
        listings: dict[Server, list[dict[str, Any]]] = {}

        def context(models: list[dict[str, Any]]) -> float:
            return listed_context_length(models, self.config.model) or math.inf

        async def probe(server: Server) -> None:
            listings[server] = await server.models()
            # Of servers that differ, the one with the shortest context decides.
            self.models = min(filter(None, listings.values()), key=context, default=[])

        while all(await asyncio.gather(*(self.outages.confirm(s, probe) for s in self._servers))):
            await self.outages.wait()
