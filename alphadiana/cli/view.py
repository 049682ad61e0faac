"""`alphadiana view` serves the local dashboard."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run", nargs="?", metavar="RUN", help="a run, a study or a folder of them; default: results"
    )
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; default: any free one")


def main(arguments: Namespace) -> None:
    from alphadiana.analysis.viewer.library import Library
    from alphadiana.analysis.viewer.server import Viewer
    from alphadiana.errors import StoreError
    from alphadiana.store.run_folder import experiment_folder

    gc.set_threshold(50_000, 20, 100)  # records hold no cycles, and a run has millions
    root = Path(arguments.run or "results")
    try:
        folder = experiment_folder(root)
        library = Library(folder.parent, folder.name)
    except StoreError:
        if arguments.run and not root.is_dir():
            raise
        library = Library(root.resolve())
    # No browser is started: its command line would show the token to the machine's other users.
    Viewer(library).serve(arguments.port, lambda url: print(f"Open {url}", flush=True))
