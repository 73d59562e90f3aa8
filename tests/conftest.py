from kitlib.internals.compiler_setup import prepare_compiler

prepare_compiler()  # for the tests of stock Inductor, in a checkout under a path with a space
