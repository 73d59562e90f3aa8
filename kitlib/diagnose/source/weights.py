"""Every number that decides the order of the suspects, and how they are combined.

1. Each function that ran gets a *prior*: how likely it is to be at fault before any experiment.
   Each of its lines that ran has one of `Prior`. The function's is the root of the sum of their
   squares, times each `Factor` that applies.
2. Each piece of evidence has a `Strength`, and points at some functions. It shares that strength
   among them in proportion to their priors. So narrow evidence counts for more than broad.
3. A function's score is the sum of its shares. The sentence shown for it is that of the evidence
   which gave it the most.

No number here is about one bug or one function. docs/source.md says how to score a change.
"""


class Prior:
    """Where a prior starts. Most of them shrink as more ordinary programs run the line."""

    HANDLER = 4.0  # PyTorch looked it up for one of the program's operators or patterns
    PASS = 1.5  # every program goes through a pass, so being usual does not count against it
    RARE = 1.0  # no ordinary program runs it
    HELPER_OF_A_HANDLER = 0.7  # it is in the handler's own file
    USUAL = 0.25
    # What is left of each role when every ordinary program runs the line.
    LEAST_OF_A_HANDLER, LEAST_OF_A_HELPER, LEAST_OF_THE_USUAL = 0.02, 0.05, 0.01


class Factor:
    """What raises or lowers a prior."""

    NAMES_THE_OPERATOR = 3.0  # its name, or a string in it, is a word of the user's line
    CAN_REFUSE = 3.0  # most faults of an optional step are a check that lets too much through
    ONE_STEP_OF_AN_OPERATOR = 0.5  # such as `add` in the C++ for a mean, which serves many others
    POLYFILL = 0.5  # Dynamo traces it as it does any Python, and more often errs in the tracing
    BYTECODE_LOOP = 0.4  # it runs for each line, and hands the work on
    OTHER_STAGE = 0.15
    ONLY_SHAPES = 0.1  # it ran as a meta function, and what is wrong is a value
    CLEARED = 0.1  # the failure came again in a run without it
    PLUMBING = 0.03  # it belongs to no part of the compiler


class Strength:
    """How much each kind of evidence says."""

    TRACEBACK = 6.0
    META_FUNCTION_DISAGREES = 5.0  # with eager's own kernel
    NEEDS_FUSION = 4.0  # for the scheduler's checks that allowed it
    NEEDS_A_SETTING = 3.0  # for what no longer runs when the setting is reversed
    TASK_RAISED = 2.0
    LAST_LINE_IN_DYNAMO = 1.5  # it ran for the line that is one too many, and Dynamo is wrong
    LINE_CARRIED_OVER = 3.0  # it ran for a line after which a graph break ends the failure
    STOPS_WITHOUT_FUSION = 1.0  # which is much of the code generator
    RELATIVE_PASSES = 1.0  # for what does not run when a similar program is right
    RAN = 1.0
    RAN_FOR_A_LINE = 0.7
    LAST_LINE_ELSEWHERE = 0.4
    # For a task of each kind, when the failure goes without it. A lowering says little, since
    # eager's kernel also ends every fusion across it.
    CURE = {"pattern": 5.0, "decomposition": 5.0, "rule": 5.0} | {
        "pass": 3.0,
        "wrapper": 3.0,
        "lowering": 3.0,
    }


class Discount:
    """What weakens a piece of evidence, or its claim on one function."""

    INDIRECT = 0.5  # for a function that merely stops running, beside the step that was removed
    LOWERING_BESIDE_ANOTHER_CURE = 0.5
    PASS_BESIDE_FUSION = 0.4  # a graph that is right until it is fused was probably made rightly
    OUTSIDE_THE_STEP = 0.2  # the step that was switched off has its code in another part
    EACH_FILE_FROM_THE_ERROR = 0.6  # in a traceback, counted outwards
    EACH_FRAME_IN_ONE_FILE = 0.4
    SENTENCE_OF_A_GUESS = 0.2  # an experiment is the better reason to give, unless it added little


# Added to the sum of the priors when evidence is shared out. Evidence that points only at unlikely
# functions thus keeps most of its strength to itself.
DOUBT = 5.0
# Evidence that names its functions outright gives them this prior, in place of most of their own.
NAMED_OUTRIGHT, OWN_PRIOR_IN_A_TRACEBACK = 10.0, 0.2
SHORTEST_HANDLER, LONGEST_FUNCTION = 3, 80  # in lines; a length is held between them
SHORTEST_WRITER_OF_CPP = 9  # its one line is a whole formula, where other short handlers delegate
NEGLIGIBLE = 0.01  # a score below this share of the first suspect's is not shown
