"""Run a student's notebook, and see what its checks show.

`needed_cells` picks the cells to run. `supervisor` starts a confined process, in which
`student_shell` runs them under `command_guard`, and turns what that process reports into marks.
"""
