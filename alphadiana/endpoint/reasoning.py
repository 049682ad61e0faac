"""The tags with which models mark their reasoning inside a message.

A reply is stored split at `<think>` alone. Grading also leaves out the rarer forms.
"""

import re

_ANY_OPENING = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷")
_ANY_CLOSING = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷")
_STARTS_WITH_THINK = re.compile(r"\s*<think>")


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the final message. The opening tag may have been in the prompt."""
    thought, closed, message = text.rpartition("</think>")
    if _STARTS_WITH_THINK.match(message):
        thought, message = thought + message, ""
    elif not closed:
        return "", text
    return thought.replace("<think>", "").strip(), message.strip()


def closes_think(text: str) -> bool:
    return "</think>" in text


def has_think_tag(text: str) -> bool:
    return "think>" in text


def may_have_tags(text: str) -> bool:
    """A quick test that spares most messages the patterns."""
    return "<" in text or "[" in text or "◁" in text


def opens_reasoning(text: str) -> bool:
    return may_have_tags(text) and bool(_ANY_OPENING.search(text))


def without_reasoning(text: str) -> str:
    """Drop reasoning in any form, even if its opening or its closing tag is missing."""
    return _ANY_OPENING.split(_ANY_CLOSING.split(text)[-1], maxsplit=1)[0]
