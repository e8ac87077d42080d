"""Which landmarks are each other's mirror images, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence

# A lone letter counts beside a separator or a digit, or as a capital beside small letters: wingL, l_ear, LEar, legR4.
_SIDE = re.compile(
    r"(?i:left|right)|(?<![A-Za-z])[LRlr](?![A-Za-z])|(?<=[a-z])[LR](?![a-z])|(?<![A-Za-z])[LR](?=[A-Z][a-z])"
    r"|(?<![A-Za-z])[LR](?=[a-z]{3})|(?<![A-Z])[LR](?=[FH](?![A-Za-z]))|(?<=[FH])[LR](?![A-Za-z])"
)


def pairs_by_name(names: Sequence[str]) -> list[tuple[int, int]]:
    """Names that differ only in their side. If one names a side and has no twin, a mirror would falsify it: no pairs.

    >>> pairs_by_name(["head", "wingL", "wingR", "Left ear", "Right ear"])
    [(1, 2), (3, 4)]
    >>> pairs_by_name(["left_eye", "right_eye", "left_paw"])
    []
    """
    groups = defaultdict[tuple[str, str], dict[str, int]](dict)
    for number, name in enumerate(names):
        for side in _SIDE.finditer(name):
            groups[name[: side.start()].casefold(), name[side.end() :].casefold()][side[0][0].lower()] = number
    pairs = sorted({(sides["l"], sides["r"]) for sides in groups.values() if len(sides) == 2})
    paired = [number for pair in pairs for number in pair]
    lone = any(_names_a_side(name) for number, name in enumerate(names) if number not in paired)
    return [] if lone or len(set(paired)) < len(paired) else pairs


def _names_a_side(name: str) -> bool:
    """Beyond doubt, unlike "Lip" or "upright"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(word.lower() in ("l", "r", "left", "right") for word in words) or bool(re.match("(?i)left|right", name))
