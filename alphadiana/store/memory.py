"""An agent's memory: the folder that carries over from one attempt to the next."""

import hashlib
import io
import tarfile
from pathlib import Path

from alphadiana.errors import AttemptFailed, ConfigError
from alphadiana.records import digest
from alphadiana.store.run_folder import RunFolder
from alphadiana.util import snapshots
from alphadiana.util.scratch import Scratch

SNAPSHOT = "memory"  # its name among an attempt's files
FROZEN_FILE = "memory.tar"  # the run's own copy of `memory.from`


def frozen_snapshot(source: str, output_dir: str) -> bytes:
    """`memory.from`: a run's last snapshot, a folder, or a snapshot file."""
    given = Path(source).expanduser()
    for path in (given, Path(output_dir, source)):
        if (path / "manifest.json").is_file() and (path / "tasks.jsonl").is_file():
            return _last_snapshot(RunFolder(path))
    if given.is_file() and tarfile.is_tarfile(given):
        return given.read_bytes()
    if not given.is_dir():
        raise ConfigError(f"memory.from: {source!r} is neither a folder nor a run")
    try:
        return snapshots.pack(given)
    except (OSError, AttemptFailed) as error:
        raise ConfigError(f"memory.from: {error}") from None


def _last_snapshot(folder: RunFolder) -> bytes:
    """The memory at the end of a finished run's chain."""
    config, source = folder.manifest.config, f"memory.from: the run {folder.manifest.run_id}"
    if folder.manifest.memory_policy == "within_task" and len(folder.tasks) > 1:
        raise ConfigError(
            f"{source} kept a memory for each of its {len(folder.tasks):,} tasks, so it has no "
            "last one. Build the memory under `cross_task`, or in a run of one task."
        )
    if folder.live_jobs():
        raise ConfigError(f"{source} is still running. Wait until it has finished.")
    history = folder.history(grades=False)
    chain = [history.get((t, n)) for t in folder.tasks for n in range(config["num_samples"])]
    ended = [tries[-1] for tries in chain if tries and tries[-1].status in ("completed", "failed")]
    if len(ended) < len(chain):
        raise ConfigError(
            f"{source} is unfinished: {len(ended):,} of its {len(chain):,} samples are done. "
            "Finish it first."
        )
    for attempt in reversed(ended):
        if (snapshot := folder.file(attempt, SNAPSHOT)) is not None:
            return snapshot
    raise ConfigError(f"{source} kept no memory")


def snapshot_digest(snapshot: bytes) -> str:
    """A hash of names and contents, so that touching or copying the folder changes nothing."""
    contents = {}
    with tarfile.open(fileobj=io.BytesIO(snapshot)) as archive:
        for entry in archive:
            contents[entry.name] = entry.linkname
            if entry.isfile() and (file := archive.extractfile(entry)):
                contents[entry.name] = hashlib.sha256(file.read()).hexdigest()
    return digest(contents)


class Store:
    """One attempt's copy of a snapshot, on local disk. Since each attempt starts from a snapshot,
    a chain sees the same store whether or not it was interrupted."""

    def __init__(self, snapshot: bytes | None) -> None:
        self._scratch = Scratch()
        self.path = self._scratch.path / "memory"
        try:
            snapshots.unpack(snapshot, self.path) if snapshot else self.path.mkdir()
        except OSError:
            self.discard()
            raise

    def snapshot(self) -> bytes:
        return snapshots.pack(self.path)

    def discard(self) -> None:
        self._scratch.remove()
