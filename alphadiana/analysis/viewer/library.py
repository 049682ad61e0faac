"""The runs that the viewer may show, kept in memory and read again as they grow."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from alphadiana.analysis.overview import Overview
from alphadiana.analysis.results import Results
from alphadiana.errors import AlphaDianaError, StoreError
from alphadiana.store.run_folder import RunFolder
from alphadiana.util.files import read_json

MAX_ATTEMPTS_KEPT = 1_000_000
_PATIENCE_SECONDS = 0.3  # after that, a page shows the last reading while the next one is made
_REST = 3  # a live run is read for at most a quarter of the time


class NotFound(AlphaDianaError):
    """The viewer has no such page, run or sample."""


@dataclass
class RunReading:
    """A run as it was read at one moment."""

    results: Results
    due: float  # when it may be replaced

    @cached_property
    def overview(self) -> Overview:
        return Overview.of(self.results)


class Library:
    """Opens runs by their path below `root`, and only those that `experiments` lists."""

    def __init__(self, root: Path, only: str | None = None) -> None:
        self.root, self._only = root, only
        self._readings: dict[str, RunReading] = {}  # the least recently used first
        self._summaries: dict[str, dict[str, Any]] = {}
        self._refreshing: dict[str, Future[None]] = {}
        self._background = ThreadPoolExecutor(1)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)

    def experiments(self) -> dict[str, list[str]]:
        """Map each run to itself, and each study to its cells. The newest come first."""
        found = []
        for folder in [self.root / self._only] if self._only else self.root.glob("[!.]*/"):
            with suppress(OSError, StoreError):  # one unreadable folder must not hide the others
                if (index := folder / "manifest.json").is_file():
                    names = [folder.name]
                else:
                    cells = read_json(index := folder / "study.json")["cells"]
                    started = (c for c in cells if (folder / c / "manifest.json").is_file())
                    names = [f"{folder.name}/{cell}" for cell in started]
                found.append((index.stat().st_mtime, folder.name, names))
        return {name: names for _, name, names in sorted(found, reverse=True)}

    def names(self) -> list[str]:
        return [name for runs in self.experiments().values() for name in runs]

    def folder(self, name: str) -> RunFolder:
        if name not in self.names():
            raise NotFound(f"There is no run named {name!r} in {self.root}.")
        return RunFolder(self.root / name)

    def reading(self, name: str) -> RunReading:
        folder = self.folder(name)
        known, pending = self._readings.get(name), self._refreshing.get(name)
        if known and known.results.stamp != folder.stamp():
            wait([self._refresh(name)], _PATIENCE_SECONDS)
        elif not known and pending and pending.running():
            wait([pending])
        return self._keep(name, self._readings.get(name) or self._read(name))

    def summaries(self, names: list[str]) -> dict[str, dict[str, Any] | str]:
        """Return each run's latest known summary, or in a few words why there is none."""
        problems, refreshes = {}, {}
        for name in names:
            try:
                folder = RunFolder(self.root / name)
                stamp, stored = folder.stamp(), folder.path / "summary.json"
                if self._summaries.get(name, {}).get("stamp") == stamp:
                    continue
                if stored.exists() and (summary := read_json(stored))["stamp"] == stamp:
                    self._summaries[name] = summary
                else:
                    refreshes[self._refresh(name)] = name
            except AlphaDianaError as error:
                problems[name] = str(error)
        done, _ = wait(refreshes, _PATIENCE_SECONDS)
        problems |= {refreshes[r]: str(r.exception()) for r in done if r.exception()}
        return {name: problems.get(name) or self._summaries.get(name, "reading…") for name in names}

    def _refresh(self, name: str) -> Future[None]:
        def refresh() -> None:
            reading = self._read(name)
            self._keep(name, reading)
            self._summaries[name] = reading.results.summary

        with self._lock:
            last, known = self._refreshing.get(name), self._readings.get(name)
            if not last or (last.done() and not (known and time.monotonic() < known.due)):
                self._refreshing[name] = self._background.submit(refresh)
            return self._refreshing[name]

    def _read(self, name: str) -> RunReading:
        began = time.monotonic()
        results = Results(RunFolder(self.root / name))
        results.run_id = name  # a run that was moved aside still has the id of its successor
        _ = results.attempts
        took = time.monotonic() - began
        return RunReading(results, began + took + _REST * took * (took > _PATIENCE_SECONDS))

    def _keep(self, name: str, reading: RunReading) -> RunReading:
        with self._lock:
            kept = self._readings
            kept[name] = max(reading, kept.pop(name, reading), key=lambda one: one.due)
            sizes = {key: max(len(one.results.attempts), 10_000) for key, one in kept.items()}
            while len(kept) > 2 and sum(map(sizes.__getitem__, kept)) > MAX_ATTEMPTS_KEPT:
                del kept[next(iter(kept))]
            return kept[name]
