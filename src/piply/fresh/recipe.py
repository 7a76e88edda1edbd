"""What went into a task's products, and how two such records differ."""

from collections.abc import Iterator

from piply.fresh.basis import PENDING, UNTRACKED

Recipe = dict[str, dict[str, str | None]]
"""Digests by section and name."""

TRIGGER = "what triggered the run"
"""A setting that is new in each run that a sensor or a parent starts."""

_UNSETTLED = {UNTRACKED: "has no products to compare", PENDING: "would run first"}


def changes(old: Recipe, new: Recipe) -> Iterator[str]:
    """In words."""
    for section, digests in new.items():
        for name in {**digests, **old[section]} if digests != old[section] else ():
            subject = name if section == "setting" else f"the {section} {name}"
            if name not in digests or name not in old[section]:
                yield f"{subject} is {'new' if name in digests else 'gone'}"
            elif digests[name] != old[section][name]:
                kind = "".join(str(digests[name]).partition(":")[:2])
                yield f"{subject} {_UNSETTLED.get(kind, 'changed')}"


def settled(recipe: Recipe) -> Recipe:
    """Without what is new in each run only because piply cannot tell whether it has changed."""
    return {
        section: {
            name: digest
            for name, digest in digests.items()
            if name != TRIGGER and not str(digest).startswith(UNTRACKED)
        }
        for section, digests in recipe.items()
    }
