"""The one way to run work that may hang, crash, or take memory or print without end.

    with Child(job, *args, limits=Limits(seconds=60)) as child:
        for item in child:  # what the job yields, as it comes
            ...
    child.fault  # None, or why it ended early and at which line

A job is a function of the kit. It is forked from a server that has imported torch already, and
`Python` chooses that server. On macOS, with KITLIB_FRESH_PROCESS=1, or if the server has started an
accelerator, the job gets a fresh process instead. `run_limited` runs a command, such as an old
release's Python, under the same limits. A keeper stands over every child, so that nothing outlives
its parent.
"""

from kitlib.process.child import Command, Finished, run_limited
from kitlib.process.jobs import Child, Python, isolated
from kitlib.process.keeper import kill_tree
from kitlib.process.limits import MAX_OUTPUT, Fault, Limits, signal_name, stack_in
from kitlib.process.server import receive, send
