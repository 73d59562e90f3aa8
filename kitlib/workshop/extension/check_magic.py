"""`%%check`: run a cell, and hold what it compiles or exports to eager."""

from typing import Any

from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from kitlib.errors import KitError


@magics_class
class CheckMagics(Magics):
    @magic_arguments()
    @argument("--route", action="append", help="Make its calls on this route, not on its own.")
    @argument("--no-explain", action="store_true", help="Give the verdicts alone.")
    @argument("--thorough", action="store_true", help="Make up further calls, and compare strides.")
    @argument("--into", metavar="NAME", help="Keep the report under this name.")
    @cell_magic
    def check(self, line: str, cell: str) -> Any:
        """Run the cell as usual, and show a report on each compiled call in it."""
        from kitlib.compare.routes import chosen
        from kitlib.diagnose.render.report import Report
        from kitlib.diagnose.watch import verdicts
        from kitlib.diagnose.watch.exports import watching
        from kitlib.diagnose.watch.watcher import Watcher
        from kitlib.programs.files import cuda_text

        options, shell = parse_argstring(self.check, line), self.shell
        assert shell is not None
        routes = tuple(chosen(options.route)) if options.route else ()
        request = verdicts.Request(routes, thorough=options.thorough)
        # The blank line stands for `%%check`, so that a line has the number that the cell shows.
        text = shell.transform_cell(cell)
        text = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + text
        moved = cuda_text.for_this_machine(text)
        watcher = Watcher()
        with watching(watcher, shell.user_ns):
            _run(shell, moved)
        if not (subjects := watcher.take_subjects()):
            raise KitError(
                "The cell called nothing that is compiled, so there is nothing to check."
            )
        findings = verdicts.findings(subjects, request, explain=not options.no_explain)
        if moved != text:
            print(verdicts.ON_THE_CPU)
            findings = {
                name: verdicts.remarking(x, verdicts.NO_GPU) for name, x in findings.items()
            }
        report = Report(findings)
        if options.into:
            shell.user_ns[options.into] = report
        return report


def _run(shell: Any, text: str) -> None:
    """A failed assertion is shown, and the comparison still decides."""
    code = compile(text, shell.compile.cache(text), "exec")
    try:
        exec(code, shell.user_global_ns, shell.user_ns)
    except (Exception, SystemExit) as error:
        print(f"The cell ended with {type(error).__name__}: {error}".rstrip(": "))
