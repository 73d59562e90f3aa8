from kitlib.catalog import BUGS
from kitlib.diagnose import Difference, Finding, Report, Timeline, bug_report
from kitlib.programs.outcomes import describe

MARKUP = "<script>alert(1)</script>"


def test_text():
    wrong = Difference("dtype", "output", "torch.uint8, expected torch.float32")
    failure = Finding("mismatch", "", (wrong,), stage="Dynamo", cured=False, lessons=BUGS[:1])
    report = Report({"eager": Finding("ok"), "inductor": failure})
    assert not report
    assert repr(report).splitlines() == [
        "eager     ok",
        "inductor  mismatch",
        "    dtype of output: torch.uint8, expected torch.float32",
        "    first wrong stage: Dynamo",
        "    the kit's passes do not cure it",
        "    related lesson: 01_split_cat (The misordered split + cat)",
    ]


def test_what_exits_2_does_not_read_as_ok():
    report = Report({"dynamo": Finding("ok", "it raises, as eager does", vacuous=True)})
    assert report.exit_status == 2
    assert repr(report).startswith("dynamo  no value compared")
    assert "no value compared" in report._repr_html_()


def test_many_differences_are_summarised():
    differences = tuple(Difference("values", f"output[{i}]", "wrong") for i in range(100))
    report = Report({"inductor": Finding("mismatch", "", differences)})
    assert repr(report).endswith("output[4]: wrong\n    and 95 more differences")
    assert len(report.to_json()["routes"]["inductor"]["differences"]) == 100


def test_the_users_text_stays_text_in_html():
    finding = Finding("mismatch", MARKUP, (Difference("values", MARKUP, MARKUP),), stage=MARKUP)
    for shown in (Report({"inductor": finding}), Timeline("eager", {"1.9.0": finding}, ("1.9.0",))):
        assert "<script" not in shown._repr_html_()
        assert shown._repr_html_().count("&lt;script&gt;") == 4


def test_the_users_text_stays_inside_its_markdown_fence():
    text = bug_report('note = """\n```\n"""', "inductor", Finding("error", "````"))
    assert '````python\nnote = """\n```\n"""\n````' in text
    assert "`````\n````\n`````" in text


def test_an_error_is_its_root_cause_without_paths_or_addresses():
    error = RuntimeError("Export failed. See the summary below.")
    error.__cause__ = ValueError("<Node at 0x7f3a> in /home/me/model.py\n\nTraceback...")
    assert describe(error) == "ValueError: <Node> in model.py"
