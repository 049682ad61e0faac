"""Which files decide what a program's name runs, and whether any of them has changed."""

import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

ELF = b"\x7fELF"
LIBRARY_CACHE = Path("/etc/ld.so.cache")
_LIBRARY_NAME = re.compile(rb"[\0/]((?:lib|ld-)[\w.+-]+\.so[.\d]*)(?=\0)")
_LIBRARY_FOLDERS = ("lib", "lib64", "usr/lib", "usr/lib64", "usr/local/lib")
_LOADED_FILES = ("BASH_ENV", "ENV", "LD_PRELOAD", "LD_AUDIT")
_PYTHON_HOOKS = ("sitecustomize.py", "usercustomize.py")
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def survey(
    names: list[str], files: list[str], variables: dict[str, str], folder: str, with_libraries: bool
) -> None:
    """Prints a stamp for each path that matters, also for those where nothing must appear."""
    os.environ.update(variables)
    search = [Path(folder, place) for place in os.environ["PATH"].split(":")]
    paths = [Path("/etc/ld.so.preload"), *(Path(file).expanduser() for file in files)]
    for variable in _LOADED_FILES:
        named = re.findall(r"[^\s:]+", os.path.expandvars(os.environ.get(variable, "")))
        paths += [Path(folder, name).expanduser() for name in named]
    vacant: list[Path] = []  # where a program that the image lacks may be installed
    for name in names:
        places = [place / name for place in search]
        if found := next((place for place in places if os.access(place, os.X_OK)), None):
            paths += places[: places.index(found) + 1]
            paths += [Path("/bin", name), Path("/usr/bin", name)]
        else:
            vacant += places
    libraries: set[str] = set()
    if with_libraries:
        programs = {path.resolve() for path in paths if path.is_file()}
        paths += [file for program in programs for file in python_files(program)]
        libraries, library_paths = needed_libraries(programs)
        paths += library_paths
    stamps = {str(hop): stamp(hop) for path in set(paths) for hop in hops(path)}
    json.dump([stamps, list(map(str, vacant)), sorted(libraries)], sys.stdout)


def altered() -> None:
    """Prints the paths that are not as in the survey on standard input."""
    stamps, vacant, libraries = json.load(sys.stdin)
    found = {path for path, before in stamps.items() if stamp(Path(path)) != before}
    found |= {path for path in vacant if Path(path).is_file() and not is_genuine(Path(path))}
    for library in cached_libraries():
        if library.name in libraries and library.exists() and str(library.resolve()) not in stamps:
            found.add(str(library))
    json.dump(sorted(found), sys.stdout)


def stamp(path: Path) -> list[int | str] | None:
    try:
        info = path.lstat()
    except OSError:
        return None
    if stat.S_ISLNK(info.st_mode):
        return [str(path.readlink())]
    # No program can set the ctime back.
    return [] if stat.S_ISDIR(info.st_mode) else [info.st_size, info.st_ctime_ns]


def hops(path: Path, depth: int = 0) -> Iterator[Path]:
    """Each folder and link on the way to a file, and the place where it is or would be."""
    here = Path("/")
    for index, part in enumerate(path.parts[1:], 2):
        here = here.parent if part == ".." else here / part
        if not os.path.lexists(here):
            yield here.joinpath(*path.parts[index:])
            return
        yield here
        if here.is_symlink() and depth < 40:
            yield from hops(here.parent.joinpath(here.readlink(), *path.parts[index:]), depth + 1)
            return


def is_genuine(path: Path) -> bool:
    """Whether a new program is what a package would install under its name: a compiled program that
    knows that name, or the script that starts that Python package."""
    name, start = path.name.rstrip("0123456789."), head(path)
    if start.startswith(ELF):
        return name in path.resolve().name and name.encode() in path.read_bytes().lower()
    return bool(re.match(rf"(?s)#!\S*python.*\nfrom _?{re.escape(name)}\b".encode(), start))


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 20)


def cached_libraries() -> list[Path]:
    cache = LIBRARY_CACHE.read_bytes() if LIBRARY_CACHE.is_file() else b""
    return [Path(os.fsdecode(path)) for path in re.findall(rb"(?<=\0)/[ -~]+(?=\0)", cache)]


def needed_libraries(programs: set[Path]) -> tuple[set[str], list[Path]]:
    """The names of the programs' libraries, and every place where the loader might find one."""
    folders = {Path("/", folder) for folder in _LIBRARY_FOLDERS}
    folders |= {inner for folder in folders for inner in folder.glob("*-linux-*")}
    folders |= {library.parent for library in cached_libraries()}
    folders |= set(map(Path, re.findall(r"/[^:]*", os.environ.get("LD_LIBRARY_PATH", ""))))
    folders = {folder.resolve() for folder in folders}
    names: set[str] = set()
    places: list[Path] = []
    waiting = list(programs)
    while waiting:
        if (start := head(waiting.pop())).startswith(ELF):
            for name in set(map(os.fsdecode, _LIBRARY_NAME.findall(start))) - names:
                candidates = [folder / name for folder in folders]
                if present := list(filter(Path.is_file, candidates)):
                    names.add(name)
                    places += candidates
                    waiting += present
    return names, places


def python_files(program: Path) -> Iterator[Path]:
    """If it is a Python: its standard library, its pytest, and the hooks that it runs at start."""
    if not re.fullmatch(r"python[\d.]*", program.name):
        return
    libraries = {Path("/usr/local/lib"), program.parent.with_name("lib")}
    for library in (folder for lib in libraries for folder in lib.glob("python3*")):
        packages = [library / name for name in _PACKAGE_FOLDERS]
        own = Path("~/.local/lib", library.name, "site-packages").expanduser()
        yield from (folder / hook for folder in (library, own, *packages) for hook in _PYTHON_HOOKS)
        for tree in (library, *(p / name for p in packages for name in ("pytest", "_pytest"))):
            for parent, folders, files in os.walk(tree):
                folders[:] = set(folders) - {"__pycache__", "test", *_PACKAGE_FOLDERS}
                yield from (Path(parent, file) for file in files if file.endswith((".py", ".so")))


if __name__ == "__main__":
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
