"""Patterns for the words that hedge, deny or correct an answer. Only English is understood."""

import re


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})(?!\w)", re.IGNORECASE)


MAYBE = "maybe|perhaps|possibly|alternatively|else"
CORRECTS = _words(
    r"wait|actually|sorry|oops|hmm+|no[,.:!]|correction|corrected|correcting|mistake|error|wrong"
    r"|incorrect|rather|instead|reflection|second thought|mis(?:read|count|calculat)\w*|forgot"
    r"|(?:double|over|under)[- ]?count\w*|should be"
    r"|(?:first|earlier) (?:attempt|try)|(?:right|correct) \w+ is"
    r"|re-?(?:check|consider|comput|calculat|do)\w*|I meant?"
)
CONCLUDES = _words(r"so|thus|therefore|hence|then|final|finally|giv\w+|total|sum|yield\w*|mean\w+")
HEDGES = _words(
    rf"or|{MAYBE}|either|otherwise|if|unless|depending|might|(?:could|may|can) (?:also|be)"
    r"|another (?:possib|candidate|option|answer)\w*|also (?:possible|valid|correct)"
    r"|(?:answer|guess|possibility|candidate) #?[2-9]"
)
RETRACTS = _words(
    r"(?:(?:that|this|my|the above) (?:answer|result|value)(?: is| was| seems)(?: \w+ly)? "
    r"(?:wrong|incorrect)|I (?:have |'ve )?(?:made an? (?:\w+ )?(?:mistake|error)|was wrong|retract"
    r"|withdraw|take (?:that|it) back|mis(?:read|counted|calculated)|forgot|missed|overlooked"
    r"|double[- ]counted))|scratch that|(?:ignore|disregard) that|oops|my (?:mistake|bad)"
)
# This retracts the answer only if nothing else has been named since, or doubt has been voiced.
REJECTS = _words(
    r"(?:that|this|which|it)(?:(?:'s| is| was| seems| looks| must be)(?: \w+ly)? (?:wrong|incorrect"
    r"|a mistake|not (?:right|correct|the (?:\w+ )?answer))|(?: isn't| can't be| cannot be) "
    r"(?:right|correct))"
)
DOUBTS = _words(
    r"wait|actually|sorry|hmm+|no,|second thought|reflection|(?:true|real|actual) \w+ is"
)
REAFFIRMS = _words(
    r"still|stands|unchanged|confirm\w*|after all|same (?:answer|result)|yes|consistent|checks out"
    r"|holds|works|agrees|matches|(?:does not|doesn't) (?:change|affect|matter)"
)
REVISES = _words(
    r"it(?:'s| is)|(?:should|must) be|(?:true|real|actual|right|correct) \w+ is|(?:I|we) get"
    r"|(?:wait|actually|sorry|thought|rather|no),?(?= \S+$)|make that|has to be"
)
MISTAKEN = _words(
    r"(?:common|tempting|naive|careless|typical) (?:\w+ )?(?:mistake|error|answer|approach|trap)"
    r"|(?:mistakenly|wrongly|incorrectly|naively) (?:g[eo]t|g[ai]ve|answer|conclude|pick|obtain)\w*"
)
# Just before an answer that follows another: it is an example, or what holds in another world.
ASIDE = re.compile(
    r"(?i)\b(?:format|e\.g\.|for example|such as)\W*$"
    r"|\b(?:if|had|otherwise|without|were|with)\b.*\bwould\b|\bwould have\b"
)
CONDITIONAL = re.compile(r"(?i)\bif\b.*\b(?:otherwise|else|if)\b|\bdepending\b")
GIVES_UP = _words(
    r"(?:I|we)(?: am|'m| was| are| really)* ?(?:cannot|can't|could not|couldn't|do not|don't"
    r"|did not|didn't|unable to|not able to|failed to) (?:\w+ly )?"
    r"(?:decide|finish|solve|tell|answer|choose|complete|(?:know|determine|find|say)"
    r"(?! an? (?!answer|solution)| any (?:other|error|mistake)))"
    r"|(?:give|giving) up|no idea|ran out of"
)
NOT_AN_ANSWER = _words(
    r"not|none|neither|unknown|unclear|undetermined|impossible|cannot|can't|no|nothing|isn't"
)
# A sentence with one of these is working, doubt or denial, not a conclusion.
UNSETTLED = _words(
    rf"{MAYBE}|either|whether|might|could be|may be|not|never|cannot|\w+n't|unsure|unclear|unable"
    r"|wrong\w*|incorrect\w*|fails?|guess|suppose|assume|let|let's|try|trying|tried|next|so far"
    r"|consider|(?:I|we)(?: \w+)? (?:need to|must|should|will|start|begin)|check\w*"
    r"|(?:step|figure|table|section|page|case|equation) \d+|bound|near|somewhere|^now"
    r"|too (?:large|small|big|high|low|many|few)|disagree|doubt|told me|claims?|supposedly"
)

_OPENERS = r"(?:[\s$*_`\"(]|\\[(\[]|\\displaystyle|\b[a-z] ?=)*"
DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnever|\bcannot|\brather than|\binstead of|\bnor|\\neq?|≠|\brules? out"
    r"|(?:n't|not) (?:think|believe) (?:that )?(?:the answer|it) is"
    r"|\b(?:wrong|incorrect|tempting|naive)(?: answer| value)?(?: is| would be)?)"
    rf"(?: be| equal(?: to)?| option| simply| just)?{_OPENERS}$",
    re.IGNORECASE,
)
DENIED_AFTER = re.compile(
    r"(?:[\s$*_]|\\[)\]])*(?:\?|(?:is|was|would be) (?:wrong|incorrect|impossible|not (?:right"
    r"|correct|the answer|it|possible|valid)\b)|fails|(?:does not|doesn't) work)",
    re.IGNORECASE,
)
# Before "answer is": somebody else's answer, or one that is being supposed.
NOT_OWN = re.compile(
    r"(?:\b(?:wrong|incorrect|tempting|naive|previous|earlier|initial|first|original|common|their"
    r"|his|her|each|every|no|(?:check|verify|test|confirm)\w* (?:the|our|my|this)) "
    r"|\b(?:if|whether|suppose|assume|doubt|(?:\w+n't|not) (?:think|believe"
    r"|sure|say|mean|true)|(?:might|may|would|people|some|many) (?:\w+ )?(?:think|say|guess|claim))"
    r"(?: that)? (?:the |my |our )?(?:final |correct )?)$",
    re.IGNORECASE,
)

_CUES = frozenset(
    re.findall(
        rb"\w+",
        b"not t never cannot rather instead nor ne neq out wrong incorrect tempting naive common "
        b"careless typical mistakenly wrongly incorrectly naively format g example such would or "
        b"maybe perhaps possibly alternatively else either otherwise if unless depending might "
        b"could may can another also",
    )
)
_LOWER_LETTERS = bytes(c | 32 if chr(c).isalpha() and c < 128 else 32 for c in range(256))

_ABBREVIATION = r"(?<!\b[A-Za-z]\.[A-Za-z])(?<!\b(?:St|Dr|Mr|Ms|Mt|vs|sq|Jr))(?<!\bMrs)"
_INITIAL = r"(?!(?<=\b[A-Z])\. [A-Z]\.)(?<![A-Z]\. [A-Z])"
SENTENCE_END = re.compile(
    rf"(?:{_ABBREVIATION}{_INITIAL}(?<!\.)(?<!\\right)\."
    r"|[?。]|(?<![\d)}\\])(?<!\b[a-z])!)[*$\"]*(?:\s+|$)"
)
_EXPLANATION = re.compile(
    r",? (?:because|since|as|which|where|when|given|due to|based on|according to|i\.e|that is"
    r"|so|but|though|although|however|with confidence|and (?:not|I|we|it|this|that)|rather than)\b"
    r"|,\s*not\b|(?<=[^\s\d]{2}) -+ (?=[a-z]{3})| -+ (?=[a-z]{2,} )|\s?[—–]\s?(?=[a-z]{2})"
    r"|;\s*(?=[a-z]{2,} )|\s\((?=[^()]*(?<![\\a-z])(?!sqrt|sin|cos|tan|log|mod)[a-z]{3}|or |\d+%)",
    re.IGNORECASE,
)


def casts_doubt(text: str) -> bool:
    """Tell quickly whether any pattern here could bear on a box after it. Errs towards True."""
    words = text.replace("≠", " ne ").encode(errors="replace").translate(_LOWER_LETTERS).split()
    return not _CUES.isdisjoint(words)


def first_sentence(text: str) -> str:
    end = SENTENCE_END.search(text)
    return text[: end.start()] + end[0].strip().lstrip(".!。") if end else text


def claim(text: str) -> str:
    """Cut a statement off before the reasons that follow it."""
    return _EXPLANATION.split(first_sentence(text), maxsplit=1)[0].strip()


def sentences(text: str) -> list[str]:
    """Split text into sentences. Displayed mathematics joins the line that leads up to it."""
    text = re.sub(r"\s*(\\\[|\$\$)\s*(.*?)\s*(\\\]|\$\$)", r" $\2$", text, flags=re.DOTALL)
    lines = SENTENCE_END.sub(lambda end: end[0] + "\n", text).splitlines()
    return [line.strip() for line in lines if re.search(r"[^\W_]", line)]
