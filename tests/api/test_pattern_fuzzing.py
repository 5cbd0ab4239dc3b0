"""Random patterns, against an oracle that spells out every alternative and asks `fnmatch`."""

import random
import re
from fnmatch import fnmatchcase

import pytest

from ovphysx import PhysXError
from ovphysx.tensors.patterns import compile_pattern
from tests.fuzzing import rounds

PIECES = [*"aab1é**?(()||)", "[ab]", "[!a]", "[^1]", "[a-é]", "[0-9]", "[-a]", "[a-]", "[(|*]", "(a|b1)", "(|b)"]
NOISE = [*"[]/\\.+$^{-! \n\0\ud800", "**", "[b-a]", "[]", "[!]", "[--a]", "[a&&b]", "[[:alpha:]]"]
SET = r"\[[^\[\]]*\]"


def spellings(level):
    """The globs that a level stands for, or None if it is malformed."""
    sets = [text.replace("[^", "[!") for text in re.findall(SET, level)]
    bare = re.sub(SET, "#", level)
    backwards = any(
        low > high for text in sets for low, high in re.findall("(.)-(.)", text[1:-1].removeprefix("!"), re.S)
    )
    if not re.fullmatch(r"[\w#*?(|)]+", bare) or "**" in bare or {"[]", "[!]"} & set(sets) or backwards:
        return None
    pending, done = [bare.replace("#", "{}").format(*(f"{{{index}}}" for index in range(len(sets))))], []
    while pending:
        if group := re.search(r"\(([^()]*)\)", text := pending.pop()):
            pending += [text[: group.start()] + each + text[group.end() :] for each in group[1].split("|")]
        elif "(" in text or ")" in text:
            return None
        else:
            done += [each.format(*sets) for each in text.split("|")]
    return done


def fits(levels, names):
    if not levels:
        return not names
    if levels[0] == "**":
        return any(fits(levels[1:], names[skipped:]) for skipped in range(len(names) + 1))
    name = names[0].partition("[")[0] if names else None
    return bool(names) and any(fnmatchcase(name, glob) for glob in levels[0]) and fits(levels[1:], names[1:])


def oracle(pattern):
    texts = pattern.split("/")[1:]
    levels = [text if text == "**" else spellings(text) for text in texts]
    if None in levels:
        return None
    if texts[-1] not in ("*", "**"):
        levels.insert(-1, "**")

    def test(path):
        names = path.split("/")[1:]
        ends = [end for end, name in enumerate(names, 1) if "[" in name or end == len(names)]
        return any(fits(levels, names[:end]) for end in ends)

    return test


def random_level(rng):
    if rng.random() < 0.3:
        return rng.choice(["*", "**"])
    return "".join(rng.choice(NOISE if rng.random() < 0.04 else PIECES) for _ in range(rng.randint(1, 4)))


def random_name(rng):
    return "".join(rng.choices("aab1é", k=rng.randint(1, 3))) + rng.choice(["", "", "", "", "[1]", "[20]"])


def test_random_patterns_match_or_are_refused_as_the_oracle_says():
    rng, outcomes = random.Random(0), set()
    for _ in rounds(1500):
        pattern = "".join(f"/{random_level(rng)}" for _ in range(rng.randint(1, 3)))
        if not (expected := oracle(pattern)):
            with pytest.raises(PhysXError, match="is malformed"):
                compile_pattern(pattern)
            outcomes.add("malformed")
            continue
        paths = ["".join(f"/{random_name(rng)}" for _ in range(rng.randint(1, 4))) for _ in range(20)]
        for path, matches in zip(paths, compile_pattern(pattern)(paths), strict=True):
            assert matches == expected(path), (pattern, path)
            outcomes.add(matches)
    assert outcomes == {True, False, "malformed"}


@pytest.mark.parametrize(
    ("start", "path"),
    [
        ("/" + "*a" * 40, "/" + "a" * 100),
        ("/" + "(a|a)" * 60, "/" + "a" * 60),
        ("/" + "(|a)" * 60, "/" + "a" * 30),
        ("/**/a" * 30, "/a" * 90),
        ("/" + "(" * 5000 + "a" + ")" * 5000, "/a"),
    ],
    ids=["stars", "alternatives", "options", "depths", "nesting"],
)
def test_a_pattern_that_a_regular_expression_would_never_finish_is_answered(start, path):
    assert list(compile_pattern(f"{start}b")([f"{path}b", f"{path}c"])) == [True, False]
