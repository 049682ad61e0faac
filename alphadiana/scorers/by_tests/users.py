"""Noticing that a task needed a second user in a sandbox that has only one."""

from alphadiana.scorers.by_tests.diagnosis import find
from alphadiana.scorers.by_tests.script import Script
from alphadiana.scorers.by_tests.signs import NO_SUCH_USER, USES_A_USER
from alphadiana.scorers.by_tests.stage import Stage, task_folder


def lacked_user(stage: Stage, output: str) -> str:
    """Why a failure here says nothing about the agent, judged by `output` and the task's files."""
    if not stage.box.has_one_user:
        return ""
    solution = Script.in_folder(task_folder(stage.task) / "solution")
    scripts = "\n".join([solution.commands, stage.script.commands, stage.script.python])
    if line := find(NO_SUCH_USER, output) or find(USES_A_USER, scripts):
        return (
            f"the task needs a second user, and this sandbox has only one ({line}). Use podman, or "
            "apptainer as a user with a range in /etc/subuid."
        )
    return ""
