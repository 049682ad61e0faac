"""An attempt's end record and transcript. Nothing that an agent returns can lose the attempt."""

import dataclasses

import msgspec

from alphadiana.harness.base import AgentResponse
from alphadiana.harness.outcome import AttemptResult
from alphadiana.harness.session import Session, step_of
from alphadiana.records import End, Transcript, storable
from alphadiana.store.journal import Journal
from alphadiana.util.redaction import Redactor

_READ_FIELDS = {"answer", "raw_output", "trajectory", "token_usage", "finish_reason", "metadata"}
_OTHER_FIELDS = [f.name for f in dataclasses.fields(AgentResponse) if f.name not in _READ_FIELDS]
_MAX_ERROR = 2000
_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode = msgspec.json.Decoder(Transcript).decode


def write_end_record(
    journal: Journal, session: Session, outcome: AttemptResult, seconds: float, redactor: Redactor
) -> End:
    meter = session.meter
    transcript, encoded = _transcript(session, outcome.response)
    if redactor.occurs_in(encoded):
        encoded = _encode(redactor.hide_in(_decode(encoded)))
    files = {name: journal.write_blob(data) for name, data in session.files.items()}
    is_last_message = transcript.message.strip() == session.last_message.strip()
    end = End(
        serial=meter.serial,
        status=outcome.status,
        wall_time_sec=round(seconds, 4),
        transcript=journal.write_blob(
            encoded
        ),  # last, so that a reader who finds it finds the rest
        stop_reason=outcome.stop_reason,
        error=storable(redactor.hide(outcome.error))[:_MAX_ERROR],
        entropy=meter.entropy(),
        tool_calls=sum(len(step.tool_calls) for step in transcript.trajectory),
        tool_errors=sum(step.is_error for step in transcript.trajectory),
        notes=sorted(map(redactor.hide, meter.notes)) or None,
        files=files or None,
        closed_a_thought=meter.closed_a_thought,
        cut_without_tags=meter.cut_without_tags and is_last_message,
        crash=storable(redactor.hide(outcome.crash)),
        calls=len(meter.calls),
    )
    journal.write(end)
    return end


def _transcript(session: Session, response: AgentResponse) -> tuple[Transcript, bytes]:
    meter = session.meter
    transcript = Transcript(
        storable(response.raw_output or ""),
        None if response.answer is None else storable(response.answer) or None,
        logprobs=[blob for call in meter.logprobs for blob in call.blobs],
    )

    def trajectory() -> None:
        transcript.trajectory = session.trajectory or list(map(step_of, response.trajectory or ()))

    def metadata() -> None:
        given = {name: value for name in _OTHER_FIELDS if (value := getattr(response, name))}
        limit = {"max_tokens": meter.output_limit} if meter.output_limit else {}
        transcript.metadata = given | limit | session.metadata | (response.metadata or {})

    for parts in ((trajectory, metadata), (trajectory,), (metadata,), ()):
        transcript.trajectory, transcript.metadata = [], {}
        try:
            for add in parts:
                add()
            _decode(encoded := _encode(transcript))
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            meter.notes.add(
                f"the agent's trajectory or metadata cannot be stored: {storable(error)}"
            )
        else:
            break
    return transcript, encoded
