"""Reading a program: out of a report, for another device, and as a case or a script."""

import pytest

from kitlib.errors import KitError
from kitlib.programs.files import cuda_text, sources, syntax

PROGRAM = "import torch\nf = torch.compile(abs)\nf(torch.ones(1))\n"
FENCED = f"```python\n{PROGRAM}```\n"


def program_of(tmp_path, report, **options):
    (tmp_path / "a report.md").write_text(report, encoding="utf-8-sig", newline="\r\n")
    return sources.read(tmp_path / "a report.md", **options).text


@pytest.mark.parametrize(
    "report",
    [
        f"It is wrong:\n{FENCED}```\nRuntimeError: torch.compile failed (see above\n```",
        f"<details><summary>Repro</summary>\n{FENCED}</details>",
        "Quoted:\n" + "".join(f"> {line}\n" for line in FENCED.splitlines()),
        "1. Run\n" + "".join(f"   {line}\n" for line in FENCED.splitlines()),
        "Indented:\n\n" + "".join(f"    {line}\n" for line in PROGRAM.splitlines()),
        "Typed:\n```\n" + "".join(f">>> {line}\n" for line in PROGRAM.splitlines()) + "1.0\n```",
        f"A workaround follows.\n{FENCED}```python\ntorch.compile(g, backend='eager')\n```",
    ],
)
def test_a_reports_program_keeps_its_line_numbers(tmp_path, report):
    assert program_of(tmp_path, report).rstrip() == f"\n\n{PROGRAM}".rstrip()


def test_a_program_in_two_blocks_is_joined_and_gets_its_imports(tmp_path):
    report = "```\nm = nn.ReLU()\n```\n```\nother = 1\n```\n```\ntorch.compile(m)\n```"
    lines = program_of(tmp_path, report).splitlines()
    assert lines[:2] == ["import torch; from torch import nn", "m = nn.ReLU()"]
    assert lines[2:] == [""] * 5 + ["torch.compile(m)"]


def test_several_programs_are_listed_and_one_can_be_chosen(tmp_path):
    report = FENCED + FENCED.replace("abs", "len")
    for block in (None, 0, 3):
        with pytest.raises(KitError, match=r"--block N:\n  1: lines 2 to 4: .*abs.*\n  2: lines 7"):
            program_of(tmp_path, report, block=block)
    assert "len" in program_of(tmp_path, report, block=2)


def test_a_report_without_a_program_says_so(tmp_path):
    with pytest.raises(KitError, match="no block of valid Python that compiles"):
        program_of(tmp_path, "```python\nimport re\nre.compile('a')\n```")


@pytest.mark.parametrize(
    ("text", "is_case"),
    [
        ("fn = abs\ndef inputs(): ...", True),
        ("fn = torch.compile(abs)\ninputs = lambda: ()", True),
        ("from other import fn, inputs", True),
        ("def fn(x): ...\ninputs = [1]\ntorch.compile(fn)(*inputs)", False),
    ],
)
def test_a_script_may_use_a_cases_names(text, is_case):
    assert syntax.is_case(text) == is_case


@pytest.mark.parametrize(
    ("cuda", "cpu"),
    [
        ("é = f('cuda:1').cuda()  # 'cuda'", "é = f('cpu').cpu()  # 'cuda'"),
        ("x.cuda(0, non_blocking=True)", 'x.to("cpu", non_blocking=True)'),
        ("d = f'cuda:{rank}'", "d = f'cpu:{rank}'"),
        ("torch.cuda.synchronize()", "torch.cpu.synchronize()"),
        ("assert torch.cuda.is_available()", "assert torch.cpu.is_available()"),
        ("print(torch.cuda.get_device_name(0))", "print((lambda *_, **__: 0)(0))"),
        ("a if torch.cuda.is_available() else b", None),
        ("if device == 'cuda': pin()", None),
        ("print('on cuda')", None),
    ],
)
def test_a_program_for_cuda_is_moved_to_the_cpu(cuda, cpu):
    assert cuda_text.on_cpu(cuda) == (cpu or cuda)


def test_the_variables_that_a_script_sets_are_found():
    text = 'os.environ["A"] = "1"\nos.environ.setdefault("B", "x y")\nos.environ["C"] = str(2)'
    assert syntax.environment_set_by(text) == {"A": "1", "B": "x y"}
