"""Take the program out of a bug report in Markdown. This needs no torch."""

import ast
import re
import textwrap
from dataclasses import dataclass

from markdown_it import MarkdownIt

from kitlib.errors import KitError
from kitlib.programs.files import syntax
from kitlib.programs.files.case_text import names_defined

# Reports often leave these out.
_USUAL_IMPORTS = {
    "torch": "import torch",
    "nn": "from torch import nn",
    "F": "import torch.nn.functional as F",
    "np": "import numpy as np",
}


@dataclass(frozen=True)
class _Block:
    start: int  # how many lines of the report come before it
    code: str

    @property
    def missing(self) -> set[str]:
        return syntax.undefined_names(self.code) - set(_USUAL_IMPORTS)


def program_in(report: str, name: str, number: int | None = None) -> str:
    """The report's program, with each line where it is in the report. `number` counts from 1."""
    blocks = _python_blocks(report)
    compiling = [x for x in blocks if syntax.compiles(x.code) or syntax.is_case(x.code)]
    # Beside a whole program, a fragment is a remark on it, such as a workaround.
    programs = [block for block in compiling if not block.missing] or compiling
    if not programs:
        raise KitError(f"{name} has no block of valid Python that compiles or exports anything.")
    if number is None and len(programs) == 1:
        number = 1
    if number is None or not 1 <= number <= len(programs):
        listed = [f"  {n}: {_summary(block)}" for n, block in enumerate(programs, 1)]
        heading = f"Choose one of the programs in {name} with --block N:"
        raise KitError("\n".join([heading, *listed]))
    return _joined(_with_definitions(programs[number - 1], blocks))


def _python_blocks(report: str) -> list[_Block]:
    # With HTML on, a fence straight after <details> would be read as part of that tag.
    tokens = MarkdownIt("commonmark", {"html": False}).parse(report)
    blocks = []
    for token in tokens:
        if token.map and token.type in ("fence", "code_block"):
            code = _without_prompts(textwrap.dedent(token.content))
            start = token.map[0] + 1 if token.type == "fence" else token.map[0]
            if syntax.is_python(code):
                blocks.append(_Block(start, code))
    return blocks


def _without_prompts(code: str) -> str:
    """In a pasted session, only the lines after a prompt are code."""
    if not code.lstrip().startswith(">>>"):
        return code
    lines = code.split("\n")
    return "\n".join(line[4:] if re.match(r"(>>>|\.\.\.)( |$)", line) else "" for line in lines)


def _with_definitions(program: _Block, blocks: list[_Block]) -> list[_Block]:
    """A report may define its model in one block, and run it in a later one."""
    needed, missing = [program], program.missing
    for block in reversed(blocks[: blocks.index(program)]):
        if missing & (defined := names_defined(block.code)):
            needed.insert(0, block)
            missing = (missing - defined) | block.missing
    return needed


def _joined(blocks: list[_Block]) -> str:
    text = ""
    for block in blocks:
        text += "\n" * (block.start - text.count("\n")) + block.code
    missing = syntax.undefined_names(text)
    imports = "; ".join(line for name, line in _USUAL_IMPORTS.items() if name in missing)
    if imports and not text.startswith("\n"):
        imports += "\n"
    return imports + text


def _summary(block: _Block) -> str:
    statements = ast.parse(block.code).body
    first = next(x for x in statements if not isinstance(x, ast.Import | ast.ImportFrom))
    opening = block.code.split("\n")[first.lineno - 1].strip()
    last = block.start + len(block.code.rstrip().split("\n"))
    return f"lines {block.start + 1} to {last}: {opening[:70]}"
