"""Reads experiment files and `-o` overrides as plain data, and finds the paths that they name."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml

from alphadiana.config.variables import PROMPTS, TASK_TEXT
from alphadiana.errors import ConfigError
from alphadiana.settings import merge

Data = dict[str, Any]

STDIN = Path("-")
MAX_FILE_BYTES = 256 << 20
MAX_LEVELS = 64
MAX_VALUES = 10_000_000

# Under these keys a value stays as typed. YAML would read 073 as 59, 1.10 as 1.1 and no as false.
_TEXT = {*TASK_TEXT, *PROMPTS, "task_ids", "run_id", "version", "command", "args", "revision"}
_TEXT |= {"model", "api_key"}
_PATHS = ["benchmark.config.path", "benchmark.config.tasks_dir", "benchmark.config.dataset"]
_PATHS += [f"agent.config.{key}" for key in ("skill_folder", "skills", "command", "mounts")]
_PATHS += ["memory.from"]
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_HINTS = {
    b"escape": "Put text with backslashes in single quotes.",
    b"\t": "Indent with spaces, not tabs.",
    b"```": "Remove the ``` lines.",
    "\xa0".encode(): "There is a non-breaking space on this line or the one before.",
}
_SCALARS = yaml.SafeLoader("")


def read_file(path: Path) -> Data:
    """Read an experiment file. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:
            source = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(source) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: put the tasks in a task file")
    data = parse(source, str(path))
    if not isinstance(data, dict):
        raise ConfigError(f"{path} holds no experiment: expected keys such as `agent:`")
    return data


def parse(source: str | bytes, where: str, *, as_text: bool = False) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        # JSON is YAML too, but its escapes for emoji are not, and programs write large files.
        if not as_text and isinstance(source, bytes):
            return msgspec.json.decode(source)
    try:
        _check_depth(source, where)
        node = yaml.compose(source, yaml.CSafeLoader)
        return node and _ValueBuilder(where).value(node, as_text, 0)
    except yaml.MarkedYAMLError as error:
        # YAML's own message quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, [error.context, error.problem]))
        data = source.encode() if isinstance(source, str) else source
        near = problem.encode() + b"".join(data.splitlines()[max(0, line - 2) : line])
        hint = next((f" {hint}" for sign, hint in _HINTS.items() if sign in near), "")
        raise ConfigError(f"{where}, line {line}: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{where} is not UTF-8 text: {str(error).splitlines()[0]}") from None


def _check_depth(source: str | bytes, where: str) -> None:
    """Refuse deep nesting, on which PyYAML's composer would crash, as it recurses in C."""
    depth = 0
    for event in yaml.parse(source, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_LEVELS:
            raise ConfigError(f"{where} nests deeper than {MAX_LEVELS} levels")


class _ValueBuilder:
    """Turns YAML nodes into plain values. Unlike PyYAML, it can keep 073 as it was typed."""

    def __init__(self, where: str) -> None:
        self._where, self._values = where, 0

    def value(self, node: yaml.Node, as_text: bool, depth: int) -> Any:
        self._values += 1
        if depth > MAX_LEVELS or self._values > MAX_VALUES:
            raise self._error(node, "an alias refers to itself, or expands too far")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, as_text, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, as_text, depth)
        assert isinstance(node, yaml.ScalarNode)
        text: str = node.value
        if node.style == '"' and re.search(r"[\a\b\f\v]|\t(ext|imes|heta)|\r(ight|ho)", text):
            problem = r"in double quotes, \b of \boxed or \f of \frac is a control character"
            raise self._error(node, f"{problem}: use single quotes")
        if node.tag.endswith(":null"):
            return None
        if as_text or node.style:
            return text
        if node.tag.endswith(":bool"):
            return _SCALARS.bool_values[text.lower()]
        if re.fullmatch(r"[-+]?\d[\d_]{0,99}", text):
            return int(text.replace("_", ""))
        return float(text) if _NUMBER.fullmatch(text) else text

    def _mapping(self, node: yaml.MappingNode, as_text: bool, depth: int) -> Data:
        inherited: Data = {}
        own: Data = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise self._error(key_node, "a key must be text (quote a value with { or })")
            if key in own:
                raise self._error(key_node, f"{key!r} is given twice")
            value = self.value(value_node, as_text or _holds_text(key), depth + 1)
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._error(key_node, "`<<` takes a block")
                inherited = source | inherited
        return inherited | own

    def _error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self._where}, line {node.start_mark.line + 1}: {problem}")


def _holds_text(key: str) -> bool:
    return key.rpartition(".")[2] in _TEXT


def block_at(data: Any, place: str) -> Data:
    """Return the block at a dotted place such as `agent.config`, or an empty one."""
    for part in place.split("."):
        data = data.get(part) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def locate(data: Data, folders: list[Path]) -> Data:
    """Look beside the experiment file for relative paths that the working directory lacks."""
    for key in _PATHS:
        place, _, name = key.rpartition(".")
        value = block_at(data, place).get(name)
        if (found := _beside(value, folders, name == "command")) != value:
            data = merge(data, nest({key: found}))
    return data


def _beside(value: Any, folders: list[Path], only_files: bool) -> Any:
    if isinstance(value, list):
        return [_beside(word, folders, only_files) for word in value]
    is_there = os.path.isfile if only_files else os.path.exists
    if not (value and isinstance(value, str)) or is_there(value):
        return value
    return next((str(folder / value) for folder in folders if is_there(folder / value)), value)


def parse_overrides(overrides: Iterable[str]) -> Data:
    data: Data = {}
    for override in overrides:
        if override == "-":  # a block on standard input, which keeps keys off the command line
            data = merge(data, read_file(STDIN))
            continue
        key, equals, text = override.partition("=")
        if not (key and equals):
            raise ConfigError("an override has the form a.b=value")
        value: Any = text
        # Anything but a list, a block or one word is taken as it stands, colons and all.
        if text.startswith(("[", "{")) or (re.fullmatch(r"[\w.+~-]+", text) and text != "-"):
            value = parse(text, f"-o {key}", as_text=_holds_text(key))
        data = merge(data, nest({key: value}))
    return data


def nest(dotted: Mapping[str, Any]) -> Data:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    data: Data = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        data = merge(data, value)
    return data
