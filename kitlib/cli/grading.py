"""`kitlib hand-in` and `grade`."""

from pathlib import Path
from typing import Annotated

import typer

from kitlib.errors import KitError
from kitlib.paths import require_new


def hand_in(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Your lab, or the folder that holds it.")
    ] = Path(),
    name: Annotated[str, typer.Option(help="Your name, as your teacher knows it.")] = "",
) -> None:
    """Zip your files, and a diff of each working copy, for your teacher."""
    from kitlib.workshop.lab_archive import hand_in

    hand_in(name, folder)


def grade(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The class's work: a folder or a zip.")
    ],
    csv: Annotated[
        Path | None, typer.Option(metavar="OUT", help="A new file for the table.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds for one statement.")] = 60,
    lessons: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Grade only these lessons or exercises, as in 1,2,3.2."),
    ] = None,
    challenges: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Grade these challenges or cases, as in mask,clamp."),
    ] = None,
    drills: Annotated[
        bool, typer.Option("--drills", help="Grade the drills that were handed in.")
    ] = False,
    student_pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Its first group picks the student from a file's path."),
    ] = None,
    class_list: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV with a row for each student: name, id, login."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show who gets which files, and run nothing.")
    ] = False,
    unconfined: Annotated[
        bool,
        typer.Option("--unconfined", help="Run the students' code with your own permissions."),
    ] = False,
) -> None:
    """Run each student's answers in a sandbox, and print a table of marks."""
    require_new(csv)  # before the slow imports
    from kitlib.cli.terminal import console, progress
    from kitlib.workshop.grading import gradebook, submissions

    if dry_run:
        lines, question = submissions.who_gets_what(
            folder, student_pattern=student_pattern, class_list=class_list
        )
        for line in lines:
            console.print(gradebook.printable(line), soft_wrap=True)
    else:
        with progress("Marking"):
            rows = submissions.grade(
                folder,
                timeout=timeout,
                lessons=_items(lessons),
                challenges=_items(challenges),
                drills=drills,
                student_pattern=student_pattern,
                class_list=class_list,
                confined=not unconfined,
            )
        console.print(gradebook.as_text(rows), soft_wrap=True)
        if csv:
            gradebook.write_csv(rows, csv)
        question = rows.question
    if question:
        raise KitError(question)


def _items(lists: list[str] | None) -> list[str]:
    return " ".join(lists or []).replace(",", " ").split()
