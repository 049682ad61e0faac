"""The one answer extractor. It never sees the reference, only a reader for the kind of answer."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from alphadiana.endpoint.reasoning import may_have_tags, opens_reasoning, without_reasoning
from alphadiana.scorers.answers import wording
from alphadiana.scorers.answers.marks import Mark, find_marks

_NEAR = 300  # characters within which words bear on an answer
_ENDING = 2000
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff\u00ad\r]|<\\|\\w+\\|>|</s>")
_CLOSERS = r"(?:[\s$*,.(]|\\[)\]]|\\q?quad|\\text\{)*"
_OR_AFTER = re.compile(rf"{_CLOSERS}(?:or\b|/(?= ))[ ,}}]*(?:(?:{wording.MAYBE}|is it)\b)?", re.I)
_OR_BEFORE = re.compile(r"(\$[^$]+\$|\S+?),? or(?:[\s$*]|\\\(|[a-z] ?=)*$")
_AFTERTHOUGHT = re.compile(
    rf"\bor,? (?:{wording.MAYBE})\b,?(?: it(?: is|'s))?|(?<=[.!] )or\b(?!,)"
    rf"|(?:[,(] ?|\bbut )(?:{wording.MAYBE})\b"
    r"|\b(?:it|answer) (?:could|might|may) (?:also |instead |well |equally )*be\b"
    r"|\b(?:but|though|although|however,?) (?=\S+(?: \S+)? (?:is|could|might|may)"
    r" (?:be )?(?:also|equally|just as)(?: be)? (?:possible|correct|valid|right|plausible|likely))",
    re.IGNORECASE,
)
_CLAUSE_BEGINS = re.compile(
    r"[.!?;]\s|\n|\b(?:but|so|thus|therefore|hence|instead|correct|avoid\w*)\b", re.I
)
_ROUNDED = re.compile(r"^(?:about|approx|roughly|\W*\\approx|≈)|decimal places?|significant")
_CLOSING_BOX = re.compile(r"\\boxed\{([-+./0-9A-Za-z]+)\}(?:[\s$.*]|\\[)\]])*\Z")
_NAME_BEFORE = re.compile(r"(?<![\w\\^+-])[a-zA-Z] ?= ?\$?$")
_LIST_GAP = re.compile(r"(?>(?:[\W\d_]|\\[a-z]+|\b(?:and|or|[a-zA-Z])\b)*)")


class Answer(NamedTuple):
    values: tuple[str, ...]  # several when they are offered together; none when there is no answer
    source: str  # where it stands, or why there is none


class Reader(ABC):
    """Knows what one kind of answer looks like. Each method returns the values that it finds."""

    def boxed(self, text: str) -> list[str]:
        return [text.strip()]

    @abstractmethod
    def stated(self, text: str) -> list[str]:
        """From what follows words such as "the answer is"."""

    @abstractmethod
    def concluded(self, sentences: list[str]) -> list[str]:
        """From the closing sentences of a message that marks no answer."""

    def beside(self, text: str) -> list[str]:
        """From text that may start with a rival to the answer."""
        return self.stated(text)


def final_message(text: str) -> str:
    """Without reasoning, whose opening tag may be in the prompt and whose end may be missing."""
    if may_have_tags(text) or not text.isascii() or "\r" in text:
        text = without_reasoning(text)
        text = _INVISIBLE.sub("", text).replace("’", "'").replace("\xa0", " ")
    return re.sub(r"~~[^~\n]{1,200}~~", "", text) if "~~" in text else text


def extract(message: str, reader: Reader, *, finished: bool = True) -> Answer:
    """`finished` is false for a message that was cut off."""
    if (lone := _lone_box(message)) and (values := reader.boxed(lone)):
        return Answer(tuple(values), "the last box")
    message = final_message(message)
    marks = find_marks(message)
    while marks:
        mark = marks.pop()
        if mark.text is None or (mark.ends_message and not finished):
            return Answer((), "the last answer is unfinished")
        if mark.boxed and not re.sub(r"\\(?:text\w*|q?quad|[,;: ])|[\s{}]", "", mark.text):
            return Answer((), "the last box is empty")
        if marks and _is_remark(message, marks[-1], mark):
            continue
        disowned = _is_disowned(message, mark, bool(marks))
        if not disowned and (values := _read(mark, reader)):
            return _in_context(message, mark, values, marks, reader)
        if marks and not disowned and _replaces(message, marks[-1], mark):
            return Answer((), "the answer was withdrawn")
        if not marks and (disowned or wording.NOT_AN_ANSWER.match(mark.text)):
            message = message[mark.end :].partition("\n")[2]
    if not finished:
        return Answer((), "the reply was cut off before an answer")
    ending = message[-_ENDING:]
    sentences = wording.sentences(ending)[len(message) > _ENDING :]
    if sentences and not wording.GIVES_UP.search(ending) and (last := reader.concluded(sentences)):
        return Answer(tuple(last), "the closing sentence")
    return Answer((), "the reply gives no answer")


def _lone_box(message: str) -> str | None:
    """A shortcut for most replies: their only box ends them, and nothing near it casts doubt."""
    start = message.rfind("\\boxed{")
    found = _CLOSING_BOX.match(message, start) if start >= 0 else None
    if not found or message.find("box") < start or wording.casts_doubt(message[:start][-120:]):
        return None
    if message.endswith("-", 0, start) or opens_reasoning(message):
        return None
    return found[1]


def _read(mark: Mark, reader: Reader) -> list[str]:
    text = mark.text or ""
    if mark.boxed:
        return reader.boxed(text)
    instead = re.match(r"not [^,;]{1,40}?(?:[,;]? but (?:rather )?|[,;] it(?:'s| is) )(.+)", text)
    return reader.stated(instead[1] if instead else text)


def _before(message: str, mark: Mark, length: int = 60) -> str:
    return message[max(0, mark.start - length) : mark.start]


def _is_disowned(message: str, mark: Mark, follows_another: bool) -> bool:
    """Named only to deny it, or as what would be or what others think."""
    before = _before(message, mark)
    if mark.boxed:
        denied = wording.DENIED_AFTER.match(message, mark.end, mark.end + _NEAR)
        if denied or wording.DENIED_BEFORE.search(before):
            return True
    clause = _CLAUSE_BEGINS.split(_before(message, mark, 120))[-1]
    clause += "" if mark.boxed else message[mark.start : mark.end]
    if wording.MISTAKEN.search(clause):
        return True
    if follows_another and wording.ASIDE.search(clause):
        return not wording.CORRECTS.search(_before(message, mark, _NEAR))
    if mark.boxed:
        return False
    asked = wording.first_sentence(mark.text or "").endswith("?")
    rounded = follows_another and _ROUNDED.search(mark.text or "")
    return bool(asked or rounded or wording.NOT_OWN.search(before))


def _is_remark(message: str, earlier: Mark, mark: Mark) -> bool:
    """As in "The answer is even, like 2", after the answer has been given."""
    if earlier.boxed and message[mark.start : mark.end].endswith("=") and not mark.boxed:
        return True  # a line of code
    if mark.boxed or not re.match(r"(?!not\b|option)[a-z]{2,} |an? ", mark.text or ""):
        return False
    lead = message[max(earlier.end, mark.start - _NEAR) : mark.end]
    return not (re.search(r"(?i)final|correct|:\W*$", lead) or wording.CORRECTS.search(lead))


def _replaces(message: str, earlier: Mark, unreadable: Mark) -> bool:
    gap = message[earlier.end : unreadable.start]
    refusal = wording.NOT_AN_ANSWER.match(unreadable.text or "")
    label = "final" in _before(message, unreadable, 8).lower() and not unreadable.boxed
    return bool(wording.CORRECTS.search(gap) or (refusal and (label or "\n" in gap)))


def _in_context(
    message: str, mark: Mark, values: list[str], earlier: list[Mark], reader: Reader
) -> Answer:
    source = "the last box" if mark.boxed else "the last stated answer"
    after = message[mark.end : mark.end + _ENDING]
    if revised := _second_thoughts(after if mark.boxed else after.partition(values[0])[2], reader):
        return revised
    if wording.CONDITIONAL.search(wording.first_sentence(after.lstrip().partition("\n")[0])):
        return Answer((), "the answer depends on a condition")

    rival = (mark.boxed and _OR_AFTER.match(after)) or _AFTERTHOUGHT.search(after, 0, _NEAR)
    if rival:
        values += reader.beside(after[rival.end() :].strip().partition("\n")[0])
    named = [_name(message, mark) + value for value in values]
    earlier = [other for other in earlier if not other.introduces_box]
    while earlier and _offered_together(message, earlier[-1], mark):
        mark = earlier.pop()
        if not _is_disowned(message, mark, False):
            named = [_name(message, mark) + value for value in _read(mark, reader)] + named
    if mark.boxed and (rival := _OR_BEFORE.search(_before(message, mark))):
        # "2x = 10, or x = \\boxed{5}" goes on with the working.
        rivals = reader.beside(rival[1])
        named = [v for v in rivals if not re.search(r"\S\S ?=", v.replace(" ", ""))] + named
    return Answer(tuple(named if len(named) > len(values) else values), source)


def _second_thoughts(after: str, reader: Reader) -> Answer | None:
    """What the words after an answer put in its place, if they take it back."""
    doubt, rejection = wording.DOUBTS.search(after), wording.REJECTS.search(after)
    if rejection and not doubt and re.search(r"\d|\b[A-H]\b", after[: rejection.start()]):
        rejection = None
    retraction = rejection or wording.RETRACTS.search(after)
    withdrawn = retraction or wording.GIVES_UP.search(after, 0, _NEAR)
    turn = withdrawn or doubt
    if not turn or wording.REAFFIRMS.search(after, turn.end()):
        return None
    closing = wording.sentences(after[turn.start() :])[-1]
    leads = list(wording.REVISES.finditer(closing))
    if not withdrawn and re.search(r"(?i)\b(?:test|try|check|verify|proof)", after):
        leads = [lead for lead in leads if re.search("should|must|true|real|actual", lead[0])]
    values = reader.beside(closing[leads[-1].end() :].strip()) if leads else []
    if withdrawn and not values and not wording.GIVES_UP.search(after):
        rest = wording.sentences(after[withdrawn.end() :])
        values = reader.concluded(rest) if rest else []
    if values:
        return Answer(tuple(values), "a correction")
    return Answer((), "the answer was withdrawn") if withdrawn else None


def _name(message: str, mark: Mark) -> str:
    """In `x = \\boxed{1}, y = \\boxed{2}`, the names tell the values apart."""
    found = mark.boxed and _NAME_BEFORE.search(_before(message, mark, 8))
    return found[0].rstrip("$") if found else ""


def _offered_together(message: str, first: Mark, second: Mark) -> bool:
    gap = message[first.end : second.start]
    if len(gap) > _NEAR or wording.CORRECTS.search(gap):
        return False
    if first.boxed and _OR_AFTER.match(gap):
        return True
    parts = re.split(rf"{wording.SENTENCE_END.pattern}|\n\n", gap)
    lead = parts[-1]
    if len(parts) <= 2 and (hedges := list(wording.HEDGES.finditer(lead))):
        in_statement = not first.boxed and len(parts) == 1 and second.boxed
        after_hedge = lead[hedges[-1].end() :]
        concluded = re.search(r"(?i)\b(?:so|thus|therefore|hence|final)\b", after_hedge)
        if not (in_statement or concluded):
            return True
    if not (first.boxed or second.boxed):  # the same label again, with nothing between
        labels = {message[mark.start : mark.end] for mark in (first, second)}
        return len(labels) == 1 and gap.strip() == first.text
    if not (first.boxed and second.boxed):
        return False
    derived = wording.CONCLUDES.search(gap) or re.search(r"\\(?:implies|to|\w*arrow)\b|[⇒→]", gap)
    one_sentence = len(parts) == 1 and "\n" not in gap
    return not derived and bool(one_sentence or _LIST_GAP.fullmatch(gap))
