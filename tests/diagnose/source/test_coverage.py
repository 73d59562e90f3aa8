import threading

import torch

from kitlib.diagnose.source.coverage import covering


def test_only_the_thread_that_asked_is_recorded():
    other = threading.Thread(target=torch.nn.functional.softsign, args=[torch.ones(1)])
    with covering() as coverage:
        other.start()
        other.join()
        torch.nn.ReLU()(torch.ones(1))
    (functions,) = coverage.tasks.values()
    ran = {function.function for function in functions}
    assert "ReLU.forward" in ran and "softsign" not in ran


def test_a_function_that_takes_another_branch_is_absent_in_part():
    def covered(dim):
        with covering(lines=True) as coverage:
            torch._prims_common.canonicalize_dim(2, dim)
        return coverage

    assert [x.function for x in covered(-1).absent_from(covered(1))] == ["canonicalize_dim"]
    assert not covered(0).absent_from(covered(1))


def test_a_graph_can_be_broken_before_a_statement_and_not_inside_a_loop():
    def fn(x):
        y = x.sin()
        for _ in range(2):
            y = y * 2
        return y + 1

    def compiled(off):
        graphs = []
        torch.compiler.reset()
        with covering(off, lines=not off) as coverage:
            result = torch.compile(fn, backend=lambda graph, _: graphs.append(graph) or graph)(x)
        assert torch.equal(result, fn(x))
        return len(graphs), [task for task in coverage.tasks if task.kind == "bytecode"]

    x = torch.ones(2)
    count, (*_, inside, last) = compiled([])
    assert (count, inside.can_break, last.can_break) == (1, False, True)
    assert compiled([("graph break", last.name)])[0] == 2
