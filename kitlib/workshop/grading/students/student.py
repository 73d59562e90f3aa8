"""A student, as the files show them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Student:
    """Two of these are the same student if their `key` is the same."""

    key: tuple[str, ...]
    name: str = field(compare=False)
    detail: str = field(default="", compare=False)  # shown beside a name that two students have
    # What a class list may know them by. The likeliest comes first.
    clues: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def named(cls, name: str) -> "Student":
        """One of whom nothing but a name is known, as from a folder or a pattern."""
        return cls(("name", name), name, clues=(name, name.rpartition("/")[2]))
