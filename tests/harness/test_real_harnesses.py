"""The real programs. They are slow to start, so each run proves several things."""

import base64

import pytest

from alphadiana.records import Attachment
from alphadiana.store.run_folder import RunFolder
from tests.harness.rig import Model, attempt, calling, require, system_prompt, tool_names
from tests.support import experiment, shell

pytestmark = pytest.mark.usefixtures("bubblewrap")

SHELLS = {"opencode": "bash", "openclaw": "exec", "zeroclaw": "shell"}
TOOL_HEADINGS = {
    "opencode": "# Tool usage policy",
    "openclaw": "## Tooling",
    "zeroclaw": "## Tools",
}
SKILL_TEXT = "Solve the smallest cases by hand"
FACT = "The zebra password is 8123."
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture(params=SHELLS)
def harness(request):
    require("agent", request.param, in_ci=request.param != "zeroclaw")
    return request.param


def test_it_solves_a_task_with_its_shell_and_loses_its_tools_to_the_filter(
    project, endpoint, harness
):
    problem = {"id": "t", "problem": shell("python -c 'print(6 * 7)'"), "answer": "42"}
    minimal = {"agent.config.tool_filter": {"block": ".*", "harness_strip": True}}
    conditions = {"full": None, "minimal": minimal}
    project.run(experiment(endpoint, [problem], harness, matrix={"conditions": conditions}))

    full, minimal = (project.summary(f"test/{name}") for name in conditions)
    assert (full["correct"], minimal["incorrect"]) == (1, 1)
    spent = full["known_output_tokens"] + minimal["known_output_tokens"]
    assert spent == endpoint.ledger()["completion_tokens"] == 60

    without, with_tools, _ = sorted(endpoint.requests(), key=lambda r: "tools" in r)
    assert SHELLS[harness] in tool_names(with_tools)
    assert TOOL_HEADINGS[harness] in system_prompt(with_tools)
    assert not tool_names(without)
    assert TOOL_HEADINGS[harness] not in system_prompt(without)
    assert len(system_prompt(without)) > 2000
    for request in (without, with_tools):
        assert (request["temperature"], request["top_logprobs"]) == (0.7, 20)
        assert "advanced-maths" not in str(request)

    folder = RunFolder(project.folder("test/full"))
    [[done]] = folder.history().values()
    steps = [step for step in folder.transcript(done).trajectory if step.role != "user"]
    assert [step.role for step in steps] == ["system", "assistant", "tool", "assistant"]
    assert (steps[2].tool_call_id, steps[2].is_error) == (steps[1].tool_calls[0].id, False)
    assert done.end.entropy.n_tokens == 40


def scripted(*replies):
    queue = list(replies)
    return Model(lambda request: queue.pop(0) if queue else {"content": "Done."})


def test_skills_memory_images_and_tool_errors(harness, tmp_path):
    def run(command):
        return calling(SHELLS[harness], command=command, description="run")

    remember, recall = {
        "opencode": [calling("write", filePath="/memory/AGENTS.md", content=FACT), None],
        "openclaw": [calling("write", path="MEMORY.md", content=FACT), None],
        "zeroclaw": [
            calling("memory_store", key="zebra", content=FACT),
            calling("memory_recall", query="zebra password"),
        ],
    }[harness]
    with scripted(run("cat skills/advanced-maths/SKILL.md"), run("ls absent"), remember) as model:
        config = {"api_base": model.url, "skills": "advanced-maths"}
        first = attempt(harness, config, "Learn.", memory=tmp_path)
    assert (first.status, first.message) == ("stop", "Done.")
    assert "advanced-maths" in system_prompt(model.requests[0])  # the harness found it
    assert SKILL_TEXT not in str(model.requests[0])
    assert first.session.metadata["skill_read"] == {"advanced-maths": True}
    results = [step for step in first.session.trajectory if step.role == "tool"]
    assert [step.is_error for step in results] == [False, True, False]

    look = calling("read", path="attachments/dot.png") if harness == "openclaw" else None
    with scripted(*filter(None, [recall, look])) as model:
        image = Attachment("dot.png", "image/png", PIXEL)
        attempt(harness, {"api_base": model.url}, "Recall.", memory=tmp_path, files=[image])
    assert FACT in str(model.requests[-1])
    assert "data:image/" in str(model.requests[-1])


def test_a_cut_stream_is_survived_and_its_cost_unknown(harness):
    with scripted("cut") as model:
        result = attempt(harness, {"api_base": model.url, "max_retries": 1}, "Hello.")
    assert (result.status, result.message) == ("stop", "Done.")
    assert [call.output_tokens for call in result.session.meter.calls] == [None, 1]
    assert not any(step.thread for step in result.session.trajectory)


def test_an_endpoint_error_fails_the_attempt_although_the_harness_has_its_own_retries():
    require("agent", "opencode")
    with Model(lambda request: (400, "bad template")) as model:
        result = attempt("opencode", {"api_base": model.url}, "Hello.")
    assert (result.status, result.error) == ("AttemptFailed", "HTTP 400: bad template")
    assert len(model.requests) == 1


def test_opencode_does_not_compact_for_ever_in_a_small_context():
    require("agent", "opencode")
    with scripted() as model:
        model.prompt_tokens = 7600
        config = {"api_base": model.url, "context_length": 8192, "max_turns": 3}
        assert attempt("opencode", config, "Hello.").status == "stop"
    assert len(model.requests) == 1


def test_opencode_carries_a_compacted_conversation(tmp_path):
    require("agent", "opencode")
    with scripted({"content": "First answer."}, {"content": "A summary."}) as model:
        config = {"api_base": model.url, "compact_after_task": True}
        first = attempt("opencode", config, "First task.", memory=tmp_path)
        second = attempt("opencode", config, "Second task.", memory=tmp_path)
    assert (first.message, first.tokens, second.message) == ("First answer.", 2, "Done.")
    assert "A summary." in str(model.requests[2])
    main = [step for step in second.session.trajectory if not step.thread]
    assert [step.role for step in main] == ["system", "user", "assistant"]


def test_zeroclaw_does_not_run_a_blocked_tool_that_is_called_in_text():
    require("agent", "zeroclaw", in_ci=False)
    call = '<tool_call>{"name": "shell", "arguments": {"command": "expr 6 + 8117"}}</tool_call>'
    for tool_filter, runs in [(None, True), ({"block": ".*"}, False)]:
        with scripted({"content": call}) as model:
            attempt("zeroclaw", {"api_base": model.url, "tool_filter": tool_filter}, "Go.")
        assert ("8123" in str(model.requests[-1])) == runs
