"""The Skill axis. A skill is a folder with a SKILL.md; the packaged ones lie beside this file."""

import re
from dataclasses import dataclass
from pathlib import Path

from alphadiana.errors import ConfigError
from alphadiana.records import Step, digest
from alphadiana.util.files import file_sha256

PACKAGED = Path(__file__).parent
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_TELLING_LINE = 16  # characters; a shorter line of a skill may turn up anywhere


@dataclass(frozen=True)
class Skill:
    folder: Path

    @classmethod
    def find(cls, name_or_path: str) -> "Skill":
        packaged = {file.parent.name: file.parent for file in PACKAGED.glob("*/SKILL.md")}
        folder = packaged.get(name_or_path) or Path(name_or_path).expanduser().resolve()
        if not (folder / "SKILL.md").is_file():
            raise ConfigError(
                f"skills: {name_or_path!r} is neither a folder with a SKILL.md nor a packaged "
                f"skill ({', '.join(sorted(packaged))})"
            )
        return cls(folder)

    @property
    def name(self) -> str:
        return self.folder.name

    def was_read(self, trajectory: list[Step]) -> bool:
        """Whether some of its text reached the model, after the model's first reply."""
        text = (self.folder / "SKILL.md").read_text(errors="replace")
        lines = [line.strip() for line in _FRONT_MATTER.sub("", text).splitlines() if line.strip()]
        telling = [line for line in lines if len(line) >= _TELLING_LINE] or lines
        first = next((i for i, step in enumerate(trajectory) if step.call is not None), None)
        later = trajectory[first:] if first is not None else []
        results = "\n".join(step.content for step in later if step.role in ("tool", "user"))
        return any(line in results for line in telling)


def content_hash(path: Path) -> str:
    """SHA256 of a file, or of a folder's names and contents."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        names = (file.relative_to(path) for file in files)
        own = (name for name in names if not {"__pycache__", ".git"} & set(name.parts))
        return digest({str(name): content_hash(path / name) for name in own})
    return file_sha256(path)
