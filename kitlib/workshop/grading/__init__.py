"""Mark the notebooks and diffs that a class hands in. `submissions.grade` is the way in.

1. `assignment` says what was set, and `files` unpacks what was handed in.
2. `students/` says whose each file is.
3. `notebooks` and `editions` say which lesson a notebook is, and from which release of the kit.
4. `runs/` runs a notebook in a sandbox and watches its checks. `diffs` and `drill_fixes` have
   their `reviews` done in one. `workers` runs a few of these at a time.
5. `rows` makes one student's row from those `marks`, and `gradebook` prints the rows.
"""
