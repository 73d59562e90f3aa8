"""Hold the compiled calls of a running program to eager: a script, a cell or a test.

The `watcher` stands between the program and each of its `subjects`, which are the functions that
it compiles and the models that it `exports`. Before some of their calls it keeps a copy of all
that the call can reach (`moments`). The real call then runs, and eager runs on the copy.

Whatever needs a compile of its own would disturb the program, and so waits for its end
(`verdicts`): gradients, random numbers, and the explanation of a failure.
"""
