import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphadiana.errors import ConfigError
from alphadiana.records import Task
from alphadiana.scorers.answers.extract import extract
from alphadiana.scorers.answers.quantities import Quantities
from alphadiana.scorers.base import Submission
from alphadiana.scorers.maths.arithmetic import rational
from alphadiana.scorers.maths.compare import same_maths
from alphadiana.scorers.registry import ScorerRegistry


def verdict(name, reference, message, config=None, **submission):
    scorer = ScorerRegistry.create(name, config or {})
    return scorer.score(Task("t", "problem", reference), Submission(message, **submission))


def test_a_power_tower_is_graded_without_being_worked_out():
    assert verdict("math_verify", "7", r"\boxed{9^{9^{9^{9}}}}").correct is False
    assert verdict("math_verify", "3^{2^{70}}", r"\boxed{9^{2^{69}}}").correct is True


def test_tiny_values_and_halves_of_a_pair_are_told_apart():
    assert not verdict("math_verify", r"\frac{1}{2^{99}}", r"\boxed{\frac{1}{2^{98}}}").correct
    assert not verdict("math_verify", r"\frac{\pi}{2^{99}}", r"\boxed{\frac{\pi}{2^{98}}}").correct
    assert not verdict("math_verify", r"1 \pm \sqrt{2}", r"\boxed{1 + \sqrt{2}}").correct


def test_a_number_that_ends_in_the_reference_is_wrong():
    assert not verdict("numeric", "11", "ANSWER: 711").correct


def test_a_bold_final_answer_beats_the_working():
    found = verdict("numeric", "9", "We add $4 + 5$ and get 10 - 1.\n\n**Final Answer:** **9**")
    assert (found.correct, found.answer) == (True, "9")
    assert found.reason == "the last stated answer equals the reference"


@pytest.mark.parametrize("name", ["choice", "exact_match"])
def test_decorated_letters_are_read(name):
    for letter in ("$C$", r"$\mathbf{C}$", "**(C)**", r"\boxed{\text{(C) 4.2 eV}}"):
        assert verdict(name, "C", f"ANSWER: {letter}").correct
        assert not verdict(name, "D", f"ANSWER: {letter}").correct


def test_money_is_compared_by_value():
    assert verdict("numeric", "1,250", "The answer is $1250.00.").correct


def test_recited_examples_and_reasoning_are_not_the_answer():
    message = "<think>The answer is 3.</think>In the example the answer is 4.\nThe answer is 5."
    assert verdict("numeric", "5", message).answer == "5"


@pytest.mark.parametrize("ending", [r"\boxed{", r"\boxed{4", r"\boxed{}", r"\boxed{\text{ }}"])
def test_an_unfinished_last_box_voids_an_earlier_one(ending):
    found = verdict("numeric", "4", rf"First \boxed{{4}}. Then {ending}")
    assert (found.correct, found.answer) == (False, None)


def test_a_stray_letter_after_the_box_is_not_taken():
    assert verdict("choice", "D", r"\boxed{B} as vitamin D shows. QED").answer == "B"
    assert verdict("choice", "D", "It has to do with vitamin D").answer is None


@pytest.mark.parametrize(
    ("message", "correct"),
    [
        ("So she has 12 apples.", False),
        ("The answer is 12", False),
        ("The answer is 12.", False),  # 12.5 may have been coming
        ("The answer is 12. Let me check that by", True),
        ("Answer: 12\nTo be sure,", True),
        (r"So \boxed{12}. Let me check: 3 + 4", True),
    ],
)
def test_a_cut_off_reply_needs_a_finished_answer(message, correct):
    assert verdict("numeric", "12", message).correct
    assert verdict("numeric", "12", message, stop_reason="length").correct is correct


def test_an_answer_that_the_agent_names_replaces_its_message():
    assert verdict("numeric", "3", r"\boxed{4}", answer="3").correct
    assert verdict("numeric", "3", "", answer=r"It is \boxed{3}.").correct
    assert not verdict("numeric", "3", r"\boxed{3}", answer="").correct


@pytest.mark.parametrize(
    ("reference", "answer", "exact", "tolerant"),
    [
        ("1/3", "0.3333333", False, True),
        ("1/3", "0.333", False, False),
        ("1.4142136", r"\sqrt{2}", False, True),
        ("10000000", "10000001", False, False),
        ("0.0000001", "0.0000002", False, False),
        ("0", "0.0000001", False, True),
        ("073", "73", True, True),
    ],
)
def test_tolerance(reference, answer, exact, tolerant):
    message = rf"\boxed{{{answer}}}"
    assert verdict("numeric", reference, message).correct is exact
    assert verdict("numeric", reference, message, {"tolerance": "1e-6"}).correct is tolerant


@pytest.mark.parametrize(
    ("name", "reference", "complaint"),
    [
        ("numeric", " ", "no reference"),
        ("math_verify", "", "no reference"),
        ("numeric", "Paris", "needs a number"),
        ("numeric", "1,5", "decimals with a point"),
        ("choice", "AB", "one letter"),
    ],
)
def test_an_unusable_reference_is_refused_by_task(name, reference, complaint):
    with pytest.raises(ConfigError, match=f"'q7'.*{complaint}"):
        ScorerRegistry.create(name, {}).check_task(Task("q7", "problem", reference))


def test_plain_answers_import_nothing_heavy():
    program = r"""
import sys
import alphadiana.engine.grade
from alphadiana.records import Task
from alphadiana.scorers.base import Submission
from alphadiana.scorers.registry import ScorerRegistry
for name in ("numeric", "math_verify"):
    for answer in ("7", r"\frac{3}{4}", "2^{10}", r"5 \text{ cm}", "unknown", "1, 2"):
        message = Submission(rf"\boxed{{{answer}}}")
        assert not ScorerRegistry.create(name, {}).score(Task("t", "p", "8"), message).correct
assert not {"sympy", "numpy", "polars", "aiohttp"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


fractions = st.fractions(max_denominator=10**30)


@given(fractions, fractions)
def test_fractions_match_exactly_when_equal(first, second):
    def written(value, scale):
        return rf"\dfrac{{{value.numerator * scale}}}{{{value.denominator * scale}}}"

    assert same_maths(str(first), written(first, 3))
    assert same_maths(str(first), written(second, 7)) == (first == second)


def combine(parts):
    (left, a), operator, (right, b) = parts
    if operator == "/" and b:
        return rf"\frac{{{left}}}{{{right}}}", a / b
    if operator == "^":
        return f"({left})^{{2}}", a * a
    return (f"({left})*({right})", a * b) if operator == "*" else (f"{left}-({right})", a - b)


@given(
    st.recursive(
        st.integers(-99, 99).map(lambda n: (str(n), Fraction(n))),
        lambda inner: st.tuples(inner, st.sampled_from("-*/^"), inner).map(combine),
        max_leaves=8,
    )
)
def test_arithmetic_agrees_with_python(case):
    assert rational(case[0]) == case[1]


PIECES = [
    *("The answer is 3", "Answer:", "not", "isn't", "or", "maybe", "if", "otherwise", "would be"),
    *("so", "instead of", "a common mistake is", "wrong answer is", "for example", "wait", "I"),
    *("<think>", "</think>", r"\boxed{", r"\fbox{2}", r"\frac{", r"\text{", r"\pm", r"\sqrt"),
    *'ABxe4^_=<-,.\n$()[]{}"%°≠!/|',
    *("0.5", "**"),
]
scraps = st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join)


@settings(max_examples=1500)
@given(scraps)
def test_the_shortcut_for_a_closing_box_changes_nothing(lead):
    message = rf"{lead} $\boxed{{7}}$."
    assert extract(message, Quantities()).values == extract(f"{message} QED", Quantities()).values


@settings(max_examples=400)
@given(scraps, st.sampled_from(["{}", "Answer: {}", r"\boxed{{{}}}"]))
def test_any_text_gets_a_verdict(text, frame):
    for name, reference in (("imo_verify", "(1, 9]"), ("numeric", "9"), ("exact_match", "blue")):
        assert verdict(name, reference, frame.format(text)).correct is False
    assert verdict("choice", "D", frame.format(text)).correct is False
