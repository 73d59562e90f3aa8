"""Watch each piece of work that the compiler or an exporter does for a program, or switch it off.

Every hook lasts for one block. None changes what is compiled unless it is asked to.
Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
import functools
import inspect
import itertools
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator
from types import CodeType
from typing import Any
from unittest import mock

import torch

from kitlib.errors import moved
from kitlib.internals.source.handlers import code_of
from kitlib.internals.source.tasks import (
    Line,
    Switch,
    Task,
    is_users,
    line_in,
    lines_of,
    operator_name,
    operators_of,
    task_for,
)

FUSION, VECTORS = ("setting", "fusion"), ("setting", "vectorisation")
# Inductor's optional steps that have a setting, each with the value that turns it off.
INDUCTOR_SETTINGS = {
    "allow_buffer_reuse": False,
    "inplace_buffers": False,
    "layout_optimization": False,
    "comprehensive_padding": False,
    "use_pre_grad_passes": False,
    "emulate_precision_casts": True,
}
# AOTAutograd's. The second decides how its runtime wrapper remakes an output that is a view.
AUTOGRAD_SETTINGS = {"cse": False, "view_replay_for_aliased_outputs": False}


Doing = Callable[[Task], contextlib.AbstractContextManager[None]]


@contextlib.contextmanager
def watching(doing: Doing, off: Collection[Switch] = (), exporting: bool = False) -> Iterator[None]:
    """Each task runs inside `doing(task)`, except for those that are switched off."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    hooks = _Hooks(doing, off)
    FakeTensorMode.cache_clear()  # a hit would skip the meta function
    with contextlib.ExitStack() as stack:
        for target, hook in (hooks.of_exporters() if exporting else hooks.of_compiler()).items():
            stack.enter_context(_wrapped(target, hook))
        stack.enter_context(hooks.python_kernels())
        if any(kind == "graph break" for kind, _ in off):  # what follows it may hold no operator
            stack.enter_context(torch._dynamo.config.patch(allow_empty_graphs=True))
        if not exporting:
            for config, table in (
                (torch._inductor.config, INDUCTOR_SETTINGS),
                (torch._functorch.config, AUTOGRAD_SETTINGS),
            ):
                stack.enter_context(config.patch({x: table[x] for _, x in off if x in table}))
        yield


def without_building() -> contextlib.AbstractContextManager[Any]:
    """Inductor writes its C++ and builds none, so that each kernel does nothing."""
    return _wrapped("torch._inductor.async_compile:AsyncCompile.cpp_pybinding", _no_kernel)


def hide_from_dynamo(*functions: Any) -> None:
    """Python calls a trace function from anywhere, and Dynamo would try to compile it."""
    from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

    for function in functions:
        skip = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
        set_code_exec_strategy(function.__code__, skip)


def checking_meta_functions() -> contextlib.AbstractContextManager[Any]:
    """`aot_eager_decomp_partition` raises where an operator and its meta function disagree."""
    return torch._functorch.config.patch(fake_tensor_crossref="all")


def _no_kernel(*_: Any) -> Callable[..., None]:
    return lambda *_: None


@contextlib.contextmanager
def _wrapped(target: str, hook: Callable[..., Any]) -> Iterator[None]:
    """Calls of "module:Class.function" go to `hook(the original, ...)`."""
    module, _, path = target.partition(":")
    owner_path, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{owner_path}")
        original = getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise moved(f"{module}.{path}") from error

    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    with mock.patch.object(owner, name, hooked):
        yield


class _Hooks:
    def __init__(self, doing: Doing, off: Collection[Switch]) -> None:
        self._doing, self._off = doing, off
        self._bytecode: dict[Line, Task] = {}
        self._breaking: tuple[int, CodeType] | None = None  # the instruction to break before
        self._running = [Task("")]
        self._instructions: dict[Any, Collection[str]] = {}  # that each lowered node's loop uses
        self._origins: list[Any] = []  # the nodes whose loop is being written

    def of_compiler(self) -> dict[str, Callable[..., Any]]:
        matcher = "torch._inductor.pattern_matcher"
        observer = "torch.fx.passes.graph_transform_observer:GraphTransformObserver"
        wrappers = "torch._functorch._aot_autograd.runtime_wrappers"
        hooks: dict[str, Callable[..., Any]] = {
            "torch._dynamo.convert_frame:_compile": self._frame,
            "torch._dynamo.output_graph:OutputGraph.compile_and_call_fx_graph": self._frame,
            "torch._dynamo.symbolic_convert:InstructionTranslatorBase.step": self._step,
            "torch.fx:Interpreter.run_node": self._node,
            "torch.fx.experimental.proxy_tensor:maybe_handle_decomp": self._decomposition,
            f"{observer}.apply_gm_pass": self._pass,
            f"{observer}.apply_graph_pass": self._pass,
            f"{matcher}:GraphPatternEntry.apply": self._pattern,
            f"{matcher}:LoweringPatternEntry.apply": self._pattern,
            f"{matcher}:ReplacementPatternEntry.apply": self._pattern,
            f"{wrappers}:AOTDedupeWrapper.pre_compile": self._wrapper,
            f"{wrappers}:AOTSyntheticBaseWrapper.pre_compile": self._wrapper,
            "torch._inductor.graph:GraphLowering.run_node": self._lowering,
            "torch._inductor.scheduler:Scheduler.can_fuse": self._fusion,
            "torch._inductor.scheduler:_prune_redundant_deps": self._pruning,
            "torch._inductor.scheduler:SchedulerNode.codegen": self._loop,
            "torch._inductor.codegen.common:CSEProxy._default": self._instruction,
        }
        if FUSION in self._off:
            hooks["torch._inductor.scheduler:Scheduler.fuse_nodes"] = lambda _, __, nodes: nodes
        if VECTORS in self._off:
            hooks["torch._inductor.codegen.cpp:CppKernelProxy.__init__"] = _scalar
        if any(kind == "bytecode" for kind, _ in self._off):
            # Dynamo keeps no place to stop at until its graph has two operators.
            translator = "torch._dynamo.symbolic_convert:InstructionTranslatorBase"
            hooks[f"{translator}.is_non_empty_graph"] = lambda *_: True
        return hooks

    def of_exporters(self) -> dict[str, Callable[..., Any]]:
        onnx, folding = "torch.onnx._internal", "onnxscript.optimizer._constant_folding"
        return {
            "torch.export:export": self._frame,
            "torch.onnx:export": self._frame,
            "torch.fx:Interpreter.run_node": self._node,
            "torch.fx.experimental.proxy_tensor:maybe_handle_decomp": self._decomposition,
            "torch.fx.proxy:TracerBase._filter_traceback_frames": _keeping_every_function,
            f"{onnx}.torchscript_exporter.utils:_run_symbolic_function": self._symbolic,
            f"{onnx}.exporter._core:_handle_call_function_node_with_lowering": self._translation,
            "onnxscript.rewriter._rewrite_rule:RewriteRule.try_rewrite": self._rule,
            f"{folding}:PartialEvaluatorRegistry.lookup_evaluators": self._folding_rules,
        }

    def _run(self, task: Task, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._running.append(task)
        try:
            with self._doing(task):
                return work(*args, **kwargs)
        finally:
            self._running.pop()

    def _frame(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        return self._run(Task("frame"), original, *args, **kwargs)

    def _step(self, original: Any, tx: Any) -> Any:
        """A line that is switched off ends the graph, so that Python itself runs the rest.

        With the switch "graph break", the line starts a new graph instead.
        """
        if tx.instruction_pointer is None:
            return original(tx)
        instruction = tx.instructions[tx.instruction_pointer]
        file, line = tx.f_code.co_filename, instruction.starts_line or tx.lineno
        if not is_users(file):  # Dynamo traces PyTorch's own Python too, which so never runs
            if self._running[-1].kind == "bytecode":
                self._running[-1].handlers.append(tx.f_code)
            return original(tx)
        if not (task := self._bytecode.get((file, line))):
            task = self._bytecode[file, line] = Task("bytecode", f"{file}:{line}", ((file, line),))
            task.can_break = _can_break(tx, instruction)
            if ("graph break", task.name) in self._off:
                self._breaking = instruction.offset, tx.f_code
        if self._breaking == (instruction.offset, tx.f_code):
            return _break_before(tx, instruction)
        if instruction.opname.endswith(("_ATTR", "_METHOD", "_GLOBAL")):
            task.words.add(str(instruction.argval))
        elif "_FAST" in instruction.opname:  # from Python 3.13, it may name two
            names = instruction.argval
            task.variables.update(names if isinstance(names, tuple) else [names])
        if task.switch not in self._off:
            return self._run(task, original, tx)
        with mock.patch.object(tx, "dispatch_table", [_leave_to_python] * len(tx.dispatch_table)):
            return original(tx)

    def _node(self, original: Any, interpreter: Any, node: Any) -> Any:
        """AOTAutograd traces a graph by running it, and that is when meta functions run."""
        if self._running[-1].kind != "frame" or not node.meta.get("stack_trace"):
            return original(interpreter, node)
        return self._run(task_for("tracing", "", [node]), original, interpreter, node)

    def _decomposition(self, original: Any, mode: Any, operator: Any, *args: Any) -> Any:
        table = getattr(mode, "decomposition_table", None)
        if table is None:  # 2.11 has one for all modes
            table = original.__globals__["CURRENT_DECOMPOSITION_TABLE"]
        if operator not in table:
            return original(mode, operator, *args)
        task = self._decomposing(operator, table[operator])
        if task.switch in self._off:
            return NotImplemented
        result = self._run(task, original, mode, operator, *args)
        if result is NotImplemented:
            task.kind = "tracing"  # it declined
        return result

    def _decomposing(self, operator: Any, fn: Any) -> Task:
        stack = torch.fx.traceback.get_current_meta().get("stack_trace")
        lines, name = line_in(stack) or self._running[-1].lines, operator_name(operator)
        return Task("decomposition", name, lines, (name,), code_of(fn), f"decomposition > {name}")

    @contextlib.contextmanager
    def python_kernels(self) -> Iterator[None]:
        """Some decompositions are an operator's kernel while it is traced, with any backend."""
        from torch._decomp import decomposition_table

        keys = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)
        with contextlib.ExitStack() as stack:
            for operator, key in itertools.product(list(decomposition_table), keys):
                if fn := operator.py_kernels.get(key):
                    stack.callback(operator._dispatch_cache.clear)
                    hooked = functools.partial(self._python_kernel, operator, fn)
                    stack.enter_context(mock.patch.dict(operator.py_kernels, {key: hooked}))
                    if ("decomposition", operator_name(operator)) in self._off:
                        del operator.py_kernels[key]
                    operator._dispatch_cache.clear()
            yield

    def _python_kernel(self, operator: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._decomposing(operator, fn), fn, *args, **kwargs)

    def _pass(self, original: Any, observer: Any, fn: Any) -> Any:
        place = " > ".join([observer.subsystem or "pre_grad_passes", observer.passname])
        task = Task("pass", place, handlers=code_of(fn), place=place)
        if task.switch in self._off:
            return None
        before = _wiring(observer.gm.graph)
        result = self._run(task, original, observer, fn)
        after = _wiring(observer.gm.graph)
        changed = [node for node in before if before[node] != after.get(node)]
        is_bag = isinstance(getattr(fn, "__self__", None), _matcher().PatternMatcherPass)
        if is_bag or not changed:  # each pattern in a bag is a task of its own
            task.kind = "search"
        gone = [node for node in changed if node not in after]
        task.lines, task.operators = lines_of(gone or changed), operators_of(gone or changed)
        return result

    def _pattern(self, original: Any, entry: Any, match: Any, *args: Any) -> Any:
        check = entry.extra_check
        if isinstance(entry, _matcher().ReplacementPatternEntry):
            given = inspect.getclosurevars(check).nonlocals
            new = given.get("replace_fn")  # perhaps a stand-in that has only taken its name
            new = getattr(new, "__globals__", {}).get(getattr(new, "__name__", ""), new)
            parts = [new, check, given.get("extra_check")]
        else:
            parts = [entry.handler, check]
        parts = [part for part in parts if part is not _matcher()._return_true]
        handlers = [code for part in parts for code in code_of(part)]
        task = task_for("pattern", handlers[0].co_qualname if handlers else "", match.nodes)
        task.handlers, task.place = handlers, self._running[-1].place or "pre_grad_passes"
        return None if task.switch in self._off else self._run(task, original, entry, match, *args)

    def _wrapper(self, original: Any, wrapper: Any, *args: Any, fw_metadata: Any) -> Any:
        """AOTAutograd merges inputs that share memory, and takes them apart again at each call."""
        name = type(wrapper).__name__
        task = Task("wrapper", name, handlers=code_of(original), place=name)
        if task.switch in self._off:
            wrapper.needs_post_compile = False
            return (*args[:-1], fw_metadata)  # all that it was given, less the settings
        result = self._run(task, original, wrapper, *args, fw_metadata=fw_metadata)
        if not wrapper.needs_post_compile:
            task.kind = "search"
        return result

    def _lowering(self, original: Any, graph: Any, node: Any) -> Any:
        from torch._inductor import ir, lowering

        if node.op != "call_function":
            return original(graph, node)
        is_operator = isinstance(node.target, torch._ops.OpOverload)
        task = task_for(
            "lowering" if is_operator else "expansion", operator_name(node.target), [node]
        )
        task.handlers = code_of(lowering.lowerings.get(node.target, node.target))
        task.place = f"lowerings > {node.name}"
        if task.switch in self._off:
            with mock.patch.dict(node.meta, should_fallback=True):
                return original(graph, node)
        result = self._run(task, original, graph, node)
        if any(code.co_qualname.startswith("fallback_handler.") for code in task.handlers):
            task.kind, task.handlers = "fallback", []
        loop = getattr(getattr(result, "data", None), "data", None)
        if isinstance(loop, ir.ComputedBuffer):
            loop = loop.data
        if isinstance(loop, ir.Pointwise):
            self._instructions[node] = loop.inner_fn_opcount().used_ops
        return result

    def _fusion(self, original: Any, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        task = Task("search", "fusion")
        is_allowed = self._run(task, original, scheduler, *args, **kwargs)
        if is_allowed:
            _count_as_fusion(task, args[:2])
        return is_allowed

    def _pruning(self, original: Any, scheduled: Any, *args: Any) -> None:
        """Dropping a dependency allows a fusion too, since `can_fuse` no longer sees it."""
        task, before = Task("search", "fusion"), len(scheduled.unmet_dependencies)
        self._run(task, original, scheduled, *args)
        if len(scheduled.unmet_dependencies) < before:
            _count_as_fusion(task, [scheduled])

    def _loop(self, original: Any, scheduled: Any, *args: Any) -> Any:
        self._origins = _origins_of(scheduled.node)
        nodes = self._origins[-1:]
        name = "".join(operator_name(node.target) for node in nodes)
        return self._run(task_for("loop", name, nodes), original, scheduled, *args)

    def _instruction(self, original: Any, proxy: Any, name: str, *args: Any) -> Any:
        """One step of a loop's body belongs to the first operator whose loop had it."""
        users = [node for node in self._origins if name in self._instructions.get(node, ())]
        nodes = users[:1] or self._origins[-1:]
        task = task_for("instruction", "".join(operator_name(node.target) for node in nodes), nodes)
        task.words = {name}
        return self._run(task, original, proxy, name, *args)

    def _symbolic(self, original: Any, graph: Any, block: Any, node: Any, *args: Any) -> Any:
        from torch.onnx._internal.torchscript_exporter import registration
        from torch.onnx._internal.torchscript_exporter._globals import GLOBALS

        kind = node.kind().removesuffix("_")
        if kind.startswith(("prim::", "onnx::")):
            return original(graph, block, node, *args)
        group = registration.registry.get_function_group(kind)
        handlers = code_of(group and group.get(GLOBALS.export_onnx_opset_version))
        name, lines = kind.replace("::", "."), line_in(node.sourceRange(), innermost_first=True)
        task = Task("translation", name, lines, (name,), handlers)
        return self._run(task, original, graph, block, node, *args)

    def _translation(self, original: Any, model: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
        from torch.onnx._internal.exporter._dispatching import dispatch

        task = task_for("translation", operator_name(node.target), [node])
        if isinstance(node.target, torch._ops.OpOverload):
            function, _ = dispatch(node, kwargs["registry"])
            task.handlers = code_of(getattr(function, "function", function))
        return self._run(task, original, model, node, *args, **kwargs)

    def _rule(self, original: Any, rule: Any, *args: Any, **kwargs: Any) -> Any:
        parts = (rule._condition_function, rule._replacement_pattern._function)
        handlers = [code for part in parts for code in code_of(part)]
        return self._try_rule(handlers, original, rule, *args, **kwargs)

    def _folding_rules(self, original: Any, *args: Any) -> list[Any]:
        return [functools.partial(self._try_rule, code_of(x), x) for x in original(*args)]

    def _try_rule(self, handlers: list[CodeType], rule: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A rule of the ONNX optimizer gives None where it does not apply."""
        name = handlers[-1].co_qualname.removesuffix(".rewrite") if handlers else ""
        task = Task("rule", name, handlers=handlers, place=name)
        if task.switch in self._off:
            return None
        result = self._run(task, rule, *args, **kwargs)
        if result is None:
            task.kind, task.handlers = "search", []
        return result


def _keeping_every_function(original: Any, tracer: Any, *args: Any) -> Any:
    """torch.export notes only the lines of methods called `forward`."""
    with mock.patch.object(tracer, "_record_forward_stack_traces_only", False):
        return original(tracer, *args)


def _matcher() -> Any:
    from torch._inductor import pattern_matcher

    return pattern_matcher


def _leave_to_python(*_: Any) -> None:
    # What was traced so far may hold no operator, and its guards and side effects still count.
    torch._dynamo.utils.counters["stats"]["unique_graphs"] += 1
    torch._dynamo.exc.unimplemented(gb_type="switched off", context="", explanation="", hints=[])


def _can_break(tx: Any, instruction: Any) -> bool:
    """Dynamo resumes only between statements, and not in a loop, a `try` or an inlined call."""
    if tx.parent or tx.stack or instruction.exn_tab_entry or not tx.instruction_pointer:
        return False
    return tx.current_instruction.offset is not None and not tx.maybe_has_backedge()


def _break_before(tx: Any, instruction: Any) -> bool:
    """Act as on an instruction that does nothing, and that Dynamo does not support."""
    from torch._dynamo.bytecode_transformation import create_instruction
    from torch._dynamo.symbolic_convert import break_graph_if_unsupported

    tx.current_instruction = instruction  # Dynamo keeps the variables that are live here
    breaking = break_graph_if_unsupported(push=False, msg_prefix="switched off")
    breaking(_leave_to_python)(tx, create_instruction("NOP"))
    return False  # this frame has no further step


def _scalar(original: Any, kernel: Any, *args: Any) -> None:
    """The setting for this would change the compiler's flags, and so rebuild its headers."""
    original(kernel, *args)
    kernel.picked_vec_isa = torch._inductor.cpu_vec_isa.invalid_vec_isa


def _count_as_fusion(task: Task, scheduled: Iterable[Any]) -> None:
    loops = [part.node for fused in scheduled for part in fused.get_nodes() if part.node]
    nodes = [node for loop in loops for node in _origins_of(loop)[-1:]]
    task.kind, task.lines, task.operators = "fusion", lines_of(nodes), operators_of(nodes)


def _origins_of(loop: Any) -> list[Any]:
    """The nodes that were lowered into a loop, in the graph's order."""
    called = [node for node in loop.get_origins() if node.op == "call_function"]
    return sorted(called, key=lambda node: node._sort_key)


def _wiring(graph: Any) -> dict[Any, Any]:
    """What each node does. For a custom operator, reinplacing only leaves a note in `meta`."""
    return {
        node: (node.target, node.all_input_nodes, node.meta.get("only_clone_these_tensors"))
        for node in graph.nodes
    }
