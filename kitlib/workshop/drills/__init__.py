"""Drills: a working copy of PyTorch with one fault planted in it, and a symptom.

    templates.py, symptoms.py  the programs, and the script that each becomes
    mistakes.py, search.py     the changes that the rules can make, and those that bite
    index.py, selection.py     where they were found to bite, and the one that a seed gets
    trials.py, jobs.py         run the programs in a fork: the parent's side, and the child's
    hunt.py, drill.py          what a learner holds, with hints.py, judge.py and walk.py
    series.py                  the graded series, and what is solved

Only jobs.py imports torch.
"""

from kitlib.workshop.drills.drill import Drill, is_drill, load, new, remake
from kitlib.workshop.drills.hunt import Hunt, plant
from kitlib.workshop.drills.series import SERIES, from_series, solved

__all__ = [
    "SERIES",
    "Drill",
    "Hunt",
    "from_series",
    "is_drill",
    "load",
    "new",
    "plant",
    "remake",
    "solved",
]
