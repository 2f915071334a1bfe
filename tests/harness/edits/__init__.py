"""Edits of the bundled steps and kernels, from which the build makes test modules."""

from pathlib import Path

TARGETS = Path(__file__).resolve().parents[3] / "targets"


def edited(file, *replacements):
    """The text of a bundled file, with each old text, which must occur once, replaced."""
    text = (TARGETS / file).read_text()
    for index in range(0, len(replacements), 2):
        old, new = replacements[index : index + 2]
        if text.count(old) != 1:
            raise ValueError(f"{file} has {text.count(old)} places for an edit of {old!r}")
        text = text.replace(old, new)
    return text


def line_of(file, old):
    text = (TARGETS / file).read_text()
    return text[: text.index(old)].count("\n") + 1
