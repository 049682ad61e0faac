"""Reads the letter of an option. A letter that merely occurs in the text is never taken."""

import re
import unicodedata

from alphadiana.scorers.answers import wording
from alphadiana.scorers.answers.extract import Reader
from alphadiana.scorers.maths.notation import unwrap

_LEAD = re.compile(
    r"(?i:(?:[a-z] ?= ?(?=\W*[A-Z]\W*$)|the|option|choice|letter|answer|is|it's|either|both"
    r"|therefore|thus|then|clearly|probably|most likely|likely|definitely|indeed|actually|still"
    r"|I (?:think|believe)(?: it is)?)(?:\b|(?<== ))[\s,:]*)*"
)
# "A" and "I" are words too, and any letter may begin a formula or a name ("E = mc^2", "E. coli").
_LETTER = re.compile(
    r"""[(\[]\ ?([A-Za-z])\ ?[)\]] | ([A-Za-z])(?:\)|[.!]?$)
      | ([A-Z]) (?= [,:;/&。（] | \.(?!\w|\ coli\b) | \ ?[—–] | \ [-(/&\d]
                  | \ (?:or|and|because|since|as|is|which|but|if)\b )
      | ([B-HJ-Z]) (?=\ (?:[A-Z]|(?:the|with|for|in|due|given|based|by|so|here|only|then)\b))""",
    re.VERBOSE,
)
_JOINED = re.compile(
    rf"(?:[\s,;/&(]|\b(?:or|and|{wording.MAYBE}|also|option|choice)\b)+?(?=[(\[]?[A-Z]\b)"
)
_LATER_RIVAL = re.compile(
    rf"\b(?:or|and)(?: (?:{wording.MAYBE}|option|choice))* (?=\([A-Z]\)|[A-Z]\)|(?<=option )[A-Z])"
    r"|[,;] (?=\([A-Z]\)|[A-Z]\))"
)
_DISMISSED = re.compile(
    r"(?:(?:,| and| or|, and) \(?[A-Z]\)?)* (?:(?:is|are|was|were|would be) (?!also|equally|both"
    r"|possible|correct|right)|fails?|all |both (?!work|are|seem)"
    r"|do(?:es)?(?: not|n't)|can(?:not|'t))"
)
_TAG = re.compile(
    r"(?:(?<= )\((?:[Oo]ption |[Cc]hoice )?|, (?:which is |i\.e\.,? )?option )([A-Z])\)?(?=\.?$)"
)
_PRAISED = re.compile(
    r"(?:^|\b(?i:option|choice|so|thus|therefore|hence|only),? |[,;] (?=\w is))\(?([A-Z])\)?"
    r" (?:is|must be) (?:the )?(?:only )?(?:correct|right|best|answer)\b"
)
_CONCLUDED = re.compile(
    r"(?i:\b(?:(?:corresponds? to|match(?:es|ing)?|which is|(?:this|that|best \w+) is|leaves"
    r"|gives) (?=option|choice|\()|it(?: is|'s| must be) |^(?:so|thus|therefore|hence),? ))"
)


def reference_letter(reference: str) -> str | None:
    found = re.fullmatch(r"\(?([A-Za-z])[).]?", _undecorated(reference))
    return found[1].upper() if found else None


class Letters(Reader):
    def boxed(self, text: str) -> list[str]:
        return self.stated(text[:1000])

    def stated(self, text: str) -> list[str]:
        text = _undecorated(text)
        if re.fullmatch(r"[a-z](?:(?:,| or| and) [a-z])+\.?", text):
            return re.findall(r"\b[A-Z]\b", text.upper())
        lead = _LEAD.match(text)
        found = _LETTER.match(text, lead.end() if lead else 0)
        if not found:  # "4.2 eV (option D)"
            tags = list(_TAG.finditer(text))
            doubted = wording.UNSETTLED.search(text) or wording.HEDGES.search(text)
            return [tags[0][1]] if len(tags) == 1 and not doubted else []
        letters: list[str] = []
        while found:
            after = found.end()
            is_dismissed = _DISMISSED.match(text, after)
            if is_dismissed and (letters or wording.DENIED_AFTER.match(text, after)):
                break
            letters.append(found[found.lastindex or 0].upper())
            if text.startswith(("?", " or no", " or neither"), after):
                return []
            if _names_other_options(text, found):
                break
            end = after + len(wording.claim(text[after:].lstrip(".")))
            link = _JOINED.match(text, after) or _LATER_RIVAL.search(text, after, end + 2)
            if link and link[0].isspace() and found[0].endswith(")") and text[link.end()] != "(":
                break  # the option's text begins with a capital, as in "(C) I, II and III"
            found = _LETTER.match(text, link.end()) if link else None
        return letters

    def concluded(self, sentences: list[str]) -> list[str]:
        plain = [_undecorated(sentence) for sentence in sentences]
        options = [s for s in plain if re.match(r"(?:- )?(?:Option )?\(?[A-Z](?:[).:]|$)", s)]
        praised = {
            found[1]
            for sentence in plain
            if (found := _PRAISED.search(sentence))
            and not wording.HEDGES.search(sentence)
            and not wording.UNSETTLED.search(sentence, 0, found.end())
            and not sentence.endswith("?")
        }
        if praised:
            return sorted(praised)
        last = plain[-1]
        if last.endswith("?") or wording.UNSETTLED.search(last):
            return []
        if len(options) <= 1 and re.fullmatch(r"(?i:option |choice )?\(?[A-Za-z]\)?\.?", last):
            return self.stated(last)
        opens_with_it = options == plain[:1] and not re.match(r"\S+ is\b", plain[0])
        if opens_with_it and not wording.UNSETTLED.search(" ".join(plain[:2])):
            return self.stated(plain[0]) if not wording.CORRECTS.search(" ".join(plain)) else []
        if options == [last] and plain[-2:-1] and plain[-2].endswith(":"):
            is_open = wording.UNSETTLED.search(plain[-2]) or "option" in plain[-2]
            return [] if is_open else self.stated(last)
        leads = list(_CONCLUDED.finditer(last))
        if leads and not re.search(r"(?i)\bif\b", last):
            return self.stated(last[leads[-1].end() :])
        return []


def _names_other_options(text: str, letter: re.Match[str]) -> bool:
    """Tell whether the letters that follow are the option's text, as in "D) Both A and B"."""
    rest = text[letter.end() :].lstrip(".:")
    is_label = letter[0].endswith(")") or rest != text[letter.end() :]
    options = r" (?:[Bb]oth |Either )?(?:\(?[A-Z]\)?,? )+(?:and|or) \(?[A-Z]\)?\.?"
    return is_label and bool(re.fullmatch(options, rest))


def _undecorated(text: str) -> str:
    text = unwrap(unicodedata.normalize("NFKC", text))
    text = re.sub(r"""\\[()\[\]]|[*_$`"“”{}]|(?<!\w)'|'(?!\w)""", "", text)
    return " ".join(text.split()).replace(" .", ".")
