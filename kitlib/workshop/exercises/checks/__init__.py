"""Ways to try an answer: on examples, on small graphs, as a Triton kernel, as a C++ operator."""
