"""Write what a pull request needs into a new folder. Nothing is sent anywhere."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from kitlib import catalog, patch, paths
from kitlib.formatting import fenced
from kitlib.internals.source.suites import Suite, suite_for
from kitlib.programs.files.companions import put_beside
from kitlib.programs.files.samples import META
from kitlib.review.changes import Changes
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.seen import Role
from kitlib.review.upstream.regression import ProvenTest, proven_test
from kitlib.review.upstream.regression_text import TestMethod, as_file
from kitlib.review.verdict import Review

_WORDS_IN_A_NAME = 7
_SAY_NOTHING = {"a", "an", "the", "py", "bug", "case", "issue", "report", "repro", "script", "test"}
_PULL_REQUEST = """\
# [{tag}] TODO: say in one line what the change does

## Issue

Fixes {issue}

## Summary

With torch {version}, {route} does not do what eager does on the program in the test:

{symptom}

TODO: in your own words, and in one paragraph, say what the cause is and why your change fixes it.

## Test plan

I added `{test}`. It fails without this change, and passes with it.

I also compared variants of that program with eager. {findings}

All of this ran on a CPU ({machine}), on the Python of torch {version}. TODO: say what you ran on
`main`, and what you did not try.

## Checklist

- [ ] TODO: lint passes (`spin fixlint`)
- [x] A test is added
- [ ] TODO: the documentation is updated, if the change needs that
- [ ] TODO: benchmark results are included, if the change affects speed

## BC-breaking?

TODO: "No", or who would notice the change.
"""
_README = """\
# {name}

| file | what it is |
|---|---|
| `{name}.diff` | Your patch, for `git apply` in a PyTorch checkout. |
| `{test_file}` | A regression test. It probably belongs in `{home}`. |
| `before.txt`, `after.txt` | That test failing in the installed torch, and passing in your copy. |
| `pull_request.md` | A draft. The parts marked TODO are yours to write. |

Nothing has been sent anywhere.

{notes}

## Before you open a pull request

1. See that it is still needed, with `kitlib patch upstream`, and search the open pull requests.
2. Find the issue, or file one. Wait until a maintainer has given it the label `actionable`: a pull
   request that links no such issue may be closed.
3. Apply the diff to a checkout of `main`, and move the test into its file. Given `--checkout`,
   `kitlib patch upstream` offers that as a second diff. Run that file's tests, and `spin fixlint`.
4. Write the summary yourself, and keep it to a paragraph. If an AI tool wrote any of your text, say
   so and set that part off. You must understand every line that you send.
5. Go through the draft's checklist. Open it as a draft, and mark it ready when it is.

These rules change, so read PyTorch's own:
[the contributing guide](https://github.com/pytorch/pytorch/blob/main/CONTRIBUTING.md),
[the template](https://github.com/pytorch/pytorch/blob/main/.github/PULL_REQUEST_TEMPLATE/fix_issue.md)
and [the policy on AI tools](https://github.com/pytorch/pytorch/blob/main/AI_POLICY.md).
"""


@dataclass(frozen=True)
class HandOver:
    """A patch that has passed its review."""

    copy: patch.WorkingCopy
    bug: ReportedBug
    review: Review
    title: str
    upstream: str | None = None  # the issue, as in "pytorch/pytorch#198081"

    @property
    def suite(self) -> Suite:
        return suite_for(self.copy.changed())

    @property
    def test_file(self) -> str:
        return "test_" + re.sub(r"\W", "_", self.review.challenge) + ".py"

    def test(self) -> ProvenTest:
        link = ""
        if self.upstream:
            link = "https://github.com/" + self.upstream.replace("#", "/issues/")
        wanted = TestMethod(self._name_for_the_test(), self.review.passed, link, self.suite.device)
        return proven_test(wanted, self.test_file, self.copy)

    def write(self, folder: Path, notes: list[str]) -> list[str]:
        """All of the folder, or none of it. Returns what the learner should know of the test."""
        name, test = self.review.challenge, self.test()
        warnings = [
            f"The test still passes without your change at {place}. Add a program that needs it, "
            "with --also, or take that change out."
            for place in test.untested
        ]
        notes = [*notes, *warnings]
        if added := self.copy.added():
            notes.append(f"The diff adds these files: {', '.join(added)}.")
        if test.companions:
            files = ", ".join(map(str, test.companions))
            notes.append(f"The test needs {files} beside it. Move what it uses into the test.")
        files_to_write = {
            f"{name}.diff": self.copy.diff(),
            self.test_file: as_file([test.method]),
            "before.txt": test.before,
            "after.txt": test.after,
            "pull_request.md": self._pull_request(test.method),
            "README.md": _README.format(
                name=name, test_file=self.test_file, home=self.suite.file, notes="\n\n".join(notes)
            ),
        }
        with paths.new_folder(folder) as draft:
            put_beside(test.companions, draft)
            for file, text in files_to_write.items():
                (draft / file).write_text(text, encoding="utf-8")
        return warnings

    def _name_for_the_test(self) -> str:
        """The case's name if that says something, or its title, or else what was fixed."""
        for text in (self.review.challenge, self.title):
            words = re.findall(r"[a-z][a-z\d]*", text.lower().partition("http")[0])
            telling = [each for each in words if re.sub(r"\d", "", each) not in _SAY_NOTHING]
            if len(telling) > 1:
                return "_".join(telling[:_WORDS_IN_A_NAME])
        changes = Changes.in_copy(self.copy)
        function = min((name for _, name in changes.functions), default="compile")
        kind = self.bug.symptom.kind if self.bug.symptom else "regression"
        return "_".join([*re.findall(r"(?<![<\w])_*(\w+?)_*\b", function.lower()), kind])

    def _pull_request(self, method: TestMethod) -> str:
        review, route = self.review, self.bug.sample.route
        issue = "#TODO: the number of an issue labelled `actionable`"
        if self.upstream:
            issue = self.upstream.removeprefix("pytorch/pytorch")
            issue += " (TODO: check that it is `actionable`)"
        relatives, neighbours = (review.ran.get(x, 0) for x in (Role.RELATIVE, Role.NEIGHBOUR))
        findings = [f"{relatives} that were wrong are now right, and {neighbours} stay right."]
        findings.append(review.cost)
        if review.unreached:
            findings.append(f"None of them ran these lines: {'; '.join(review.unreached)}.")
        return _PULL_REQUEST.format(
            tag=self.suite.tag,
            issue=issue,
            version=self.copy.origin.version,
            route="the meta device" if route == META else catalog.ROUTES[route].title,
            symptom=fenced(self.bug.symptom.text if self.bug.symptom else ""),
            test=f"test_{method.name}",
            findings=" ".join(filter(None, findings)),
            machine=f"{platform.system()} {platform.machine()}",
        )
