"""Taking secrets out of a transcript misses none, and changes no verdict."""

import json

import msgspec
from hypothesis import assume, given
from hypothesis import strategies as st

from alphadiana.records import Step, ToolCall, Transcript
from alphadiana.util.redaction import Redactor, is_distinctive
from tests.support import experiment, say


@given(st.text(st.characters(codec="utf-8", max_codepoint=0xD000), min_size=8), st.text("ab "))
def test_a_secret_is_hidden_everywhere_and_restored_for_the_grader(secret, around):
    assume(is_distinctive(secret) and secret not in f"{around}[secret]{around}")
    text = around + secret + around
    step = Step("tool", text, tool_calls=[ToolCall(arguments=json.dumps(secret))])
    transcript = Transcript(text, text, [step], metadata={"nested": [{text: 1}]})
    redactor = Redactor({secret: "NAME"})
    assert redactor.occurs_in(msgspec.json.encode(transcript))
    hidden = redactor.hide_in(transcript)
    assert secret not in hidden.message + hidden.trajectory[0].content + hidden.marked.answer
    assert "[secret]" in hidden.trajectory[0].tool_calls[0].arguments
    restored = redactor.restore(hidden)
    assert (restored.message, restored.metadata) == (text, transcript.metadata)


def test_secrets_that_a_model_happens_to_say(project, endpoint):
    env = {"MY_TOKEN": "пароль", "CACHE_KEY": "2026-01-01", "PAGE_KEY": "1,000,000"}
    env["SORT_KEY"] = "output_tokens"  # also the name of a field
    replies = {"foreign": "пароль \\boxed{1}", "same": "\\boxed{2026-01-01}"}
    replies["equal"] = "\\boxed{1,000,000}"
    answers = {"foreign": "1", "same": "2026-01-01", "equal": "10^6"}
    problems = [{"id": n, "problem": say(replies[n]), "answer": answers[n]} for n in replies]
    settings = {"capture_logprobs": False}
    config = experiment(endpoint, problems, agent_config=settings, scorer="math_verify")
    project.run(config, env=env)
    assert project.summary()["correct"] == 3
    assert not project.files_holding("пароль".encode()) + project.files_holding(b"1,000,000")
    assert project.records()[0]["trajectory"][-1]["output_tokens"] == 1
    project.run(config | {"scorer": "exact_match"})  # where the variables are not set
    assert [row["correct"] for row in project.table("latest_status")] == ["true", "true", ""]
