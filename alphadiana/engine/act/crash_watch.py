"""Noticing an agent that is broken, and not merely unlucky: all its attempts crash alike."""

from alphadiana.config.schema import RunConfig
from alphadiana.engine.coordination.invocation import Invocation
from alphadiana.records import Attempt, End
from alphadiana.store.run_folder import RunFolder


def has_worked(folder: RunFolder) -> bool:
    """Whether any attempt of the run was completed without a crash."""
    return any(end.has_worked for end in folder.ends())


def discard_crashes(folder: RunFolder) -> None:
    """Discard the attempts of an agent that has only ever crashed in one way. They say nothing
    about the model, and the mended agent makes them again."""
    if not folder.manifest.config.get("stop_after_crashes", 1) or has_worked(folder):
        return
    is_shared = folder.manifest.memory_policy in ("within_task", "cross_task")
    final = ("completed", "failed") if is_shared else ("completed",)
    crashed = [(a, end) for a, end in _crashes(folder) if end.status in final]
    if len({end.crash for _, end in crashed}) == 1:
        for attempt, end in crashed:
            folder.discard(attempt, "interrupted" if is_shared else "failed", end.error)


class CrashWatch:
    """Counts a run's crashes. It reads the journals, so the other jobs' attempts count too."""

    def __init__(self, folder: RunFolder, config: RunConfig, invocation: Invocation) -> None:
        self._folder, self._invocation = folder, invocation
        self._most = config.stop_after_crashes or None  # None once the question is settled
        self._in_flight = self._crashes = 0

    @property
    def is_in_doubt(self) -> bool:
        """Whether new attempts must wait until one in flight shows that the agent can work."""
        return self._most is not None and self._crashes >= self._most

    def begin(self) -> None:
        self._in_flight += 1

    def see(self, end: End | None) -> str:
        """Note an attempt's end. Returns why the run must stop, if it must."""
        self._in_flight -= 1
        if end and end.has_worked:
            self._most = None
        is_news = not self._in_flight if self.is_in_doubt else end and end.crash
        if self._most is None or not is_news:
            return ""
        writers = [job.name for job in self._invocation.jobs()]
        crashes = [end for _, end in _crashes(self._folder, writers)]
        self._crashes = len(crashes)
        if has_worked(self._folder) or len({end.crash for end in crashes}) > 1:
            self._most = None
        if self._in_flight or not self.is_in_doubt:
            return ""
        return (
            f"the first {len(crashes):,} attempts of {self._folder.manifest.run_id} all crashed "
            "in the same way, so they do not count. Mend the agent. If the model's replies are the "
            "cause, set `stop_after_crashes: false`."
        )


def _crashes(folder: RunFolder, writers: list[str] | None = None) -> list[tuple[Attempt, End]]:
    attempts = (
        a for tries in folder.history(grades=False, writers=writers).values() for a in tries
    )
    return [(attempt, attempt.end) for attempt in attempts if attempt.end and attempt.end.crash]
