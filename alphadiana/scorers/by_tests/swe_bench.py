"""Grading a diff with SWE-bench's own test script and its own reading of the log."""

import asyncio
import tempfile
from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from alphadiana.errors import AttemptFailed, SandboxBroke, SetupError, import_extra
from alphadiana.records import Task
from alphadiana.sandboxes.box import Box, ProcessResult
from alphadiana.sandboxes.containers import guest
from alphadiana.scorers.base import Submission, Verdict
from alphadiana.scorers.by_tests import repository
from alphadiana.scorers.by_tests.base import LOST, TestsScorer, at_the_end
from alphadiana.scorers.by_tests.diagnosis import KILLED_AT_LIMIT, network_error, never_ran
from alphadiana.scorers.by_tests.script import Script

PATCH = "patch"
_RUN_SCRIPT = 'cd "$0" && cat > /eval.sh && { /bin/bash /eval.sh < /dev/null 2>&1 || true; }'
_KINDS = ("FAIL_TO_PASS", "PASS_TO_PASS")
_KEPT_LOG = 2500


class SweBenchScorer(TestsScorer):
    name, needs = "swe_bench", "instance"

    def identity(self) -> dict[str, Any]:
        version = import_extra("swebench", "swebench").__version__
        if not version.startswith("5."):
            raise SetupError(f"swebench {version} is installed. Run: pip install 'swebench>=5,<6'")
        return super().identity() | {"swebench": version}

    def script(self, task: Task) -> Script:
        assert task.grading
        return Script(task.grading["instance"]["eval_script"])

    def downloads(self, task: Task) -> Hashable:
        # A repository's tests may call a server themselves, as those of an HTTP client do.
        return (needs := super().downloads(task)) and (needs, task.category)

    async def try_tests(self, task: Task, seconds: float) -> str:
        specification = _specification(task)
        async with self._new_box(task) as box:
            log = (await _run_script(box, specification, seconds)).stdout.decode(errors="replace")
        statuses = (await asyncio.to_thread(_report, specification, "", log)).get("tests_status")
        if obstacle := never_ran(_test_output(log), self.script(task)):
            return obstacle
        if statuses and statuses["PASS_TO_PASS"]["failure"] and (line := network_error(log)):
            return f"tests that should pass fail for want of a network: {line}"
        return ""

    def collect_artifacts(self, task: Task, box: Box) -> None:
        async def keep_diff() -> None:
            await guest.call(box, "processes.halt", keep_all=False, cut_short=True)
            box.context.files[PATCH] = await repository.diff(box)

        base_commit = box.environment["base_commit"]
        box.after_start.append(lambda: repository.forget_the_future(box, base_commit))
        at_the_end(box, keep_diff)

    async def test(self, task: Task, submission: Submission) -> Verdict:
        if lost := submission.metadata.get(LOST):
            return Verdict(None, reason=f"the agent's diff was not kept: {lost}")
        specification = _specification(task)
        taken = submission.file(PATCH)
        patch = patch_of(taken, submission.answer)
        async with self._new_box(task) as box:
            try:
                if patch.strip():
                    applying = ["git", "-C", box.workdir, "apply", "-"]
                    await guest.run(box, "git apply", applying, patch.encode())
            except SandboxBroke:
                raise
            except AttemptFailed as error:
                # A diff that we took must apply. One that the agent wrote out need not.
                correct = False if taken is None else None
                return Verdict(correct, patch, f"the patch does not apply: {error}")
            outcome = await _run_script(box, specification, self.seconds(task))
        return await asyncio.to_thread(_judge, specification, patch, outcome, self.script(task))

    def _new_box(self, task: Task) -> AbstractAsyncContextManager[Box]:
        return guest.own_box(self.sandbox, self.environment(task) | {"path": []})


def patch_of(taken: bytes | None, answer: str | None) -> str:
    """The diff to grade. An agent that opened no sandbox may give it as its answer."""
    return (answer or "") if taken is None else taken.decode()


def _specification(task: Task) -> Any:
    from swebench.harness.utils import make_test_spec

    assert task.grading
    return make_test_spec(task.grading["instance"])


async def _run_script(box: Box, specification: Any, seconds: float) -> ProcessResult:
    command, script = ["sh", "-c", _RUN_SCRIPT, box.workdir], specification.eval_script.encode()
    return await guest.run(box, "the test script", command, script, seconds)


def _test_output(log: str) -> str:
    """The tests' part of the log. The installation before it may fail harmlessly offline."""
    from swebench.harness.constants import END_TEST_OUTPUT, START_TEST_OUTPUT

    return log.partition(START_TEST_OUTPUT)[2].partition(END_TEST_OUTPUT)[0]


def _report(specification: Any, patch: str, log: str) -> dict[str, Any]:
    from swebench.harness.grading import get_eval_report

    name = specification.instance_id
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_text(log, errors="replace")
        prediction = {"instance_id": name, "model_patch": patch}
        return dict(get_eval_report(specification, prediction, file.name, True)[name])


def _judge(specification: Any, patch: str, outcome: ProcessResult, script: Script) -> Verdict:
    from swebench.harness.constants import END_TEST_OUTPUT, START_TEST_OUTPUT

    report = _report(specification, patch, log := outcome.stdout.decode(errors="replace"))
    excuse = KILLED_AT_LIMIT if outcome.commands_killed else never_ran(_test_output(log), script)
    correct, words = report["resolved"], ["no test reported a result"]
    if not (START_TEST_OUTPUT in log and END_TEST_OUTPUT in log):
        correct, words = None, ["the test script ended early"]
    elif excuse and not correct:
        correct, words = None, [excuse]
    elif report["infra_failure"]:
        correct, words = None, [f"the machine failed the tests: {report['infra_failure_reason']}"]
    elif "tests_status" in report:
        words = [_tally(kind, report["tests_status"][kind]) for kind in _KINDS]
    return Verdict(correct, patch or None, "\n".join([*words, log[-_KEPT_LOG:]]))


def _tally(kind: str, tests: dict[str, list[str]]) -> str:
    passed, failed = tests["success"], tests["failure"]
    names = f"; failed: {', '.join(failed)[:500]}" if failed else ""
    return f"{kind}: {len(passed)} of {len(passed) + len(failed)}{names}"
