"""The one judge of a route against eager. `findings.judge` is the place to start reading.

`arguments` makes a Call of what the user passed. `reference` runs it in eager, and `routes` runs it
in each other way. If the two outcomes are not identical, these decide what the difference means:

1. `left_out` hides what eager does not repeat, and what other random numbers reach (`randomness`).
2. `differences` lists what still differs, and allows for eager's own `rounding`.
3. `excuses` asks of each doubtful element whether noise (`precision`) can move it so far.
4. If both sides raise, `refusals` tells a refusal from a crash.
"""

from kitlib.compare.differences import first_difference
