"""A run's folder with finished attempts in it, written without a model."""

import msgspec

from alphadiana.records import FORMAT_VERSION, Call, End, Start, Task, Transcript
from alphadiana.store.journal import Journal
from alphadiana.store.run_folder import RunFolder
from alphadiana.util.files import write_json


def set_scorer(path, fingerprint):
    manifest = {"format_version": FORMAT_VERSION, "fingerprints": {"grading": fingerprint}}
    write_json(path / "manifest.json", manifest)
    return RunFolder(path)


def stored_run(path, pairs, **end):
    """A task and a completed attempt for each `(reference, message)`."""
    folder = set_scorer(path, "first")
    journal, tasks = Journal(folder.attempts_dir), []
    for serial, (reference, message) in enumerate(pairs):
        tasks.append(Task(f"t{serial}", f"Problem {serial}", reference))
        transcript = journal.write_blob(msgspec.json.encode(Transcript(message)))
        outcome = {"status": "completed", "stop_reason": "stop", **end}
        journal.write(
            Start(serial, f"t{serial}", 0, 0, 0.0, "code"),
            Call(serial, 30, 200),
            End(serial, wall_time_sec=1.0, transcript=transcript, **outcome),
        )
    journal.close()
    folder.write_tasks(tasks)
    return RunFolder(path)


def grades(folder):
    """Of each task, in order."""
    history = folder.history()
    return [history[task_id, 0][-1].grades for task_id in folder.tasks]


def verdicts(folder):
    return [[grade.correct for grade in each] for each in grades(folder)]
