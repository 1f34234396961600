"""Cuts a task's modules down to what the task can use, so that their other tasks do not count.

A top-level statement is left out only if running it does nothing but define a name or register
an id, and no code that is kept mentions that name. Code that computes names is kept whole.
"""

import ast
import copy
import functools
import re
import sys
from collections.abc import Iterator

from policybench.experiments.sources import Source, syntax_tree
from policybench.experiments.versions import NUMERICAL

# With any of these, code can reach a definition without naming it.
_INDIRECT_NAMES = {
    *("__dict__", "__init_subclass__", "__subclasses__", "attrgetter", "eval", "exec"),
    *("getmembers", "globals", "load_env_creator", "locals", "metaclass", "registry", "vars"),
}
# Calling these changes nothing, and draws no random number.
_HARMLESS_CALLS = {
    *("Box", "Dict", "Discrete", "MultiBinary", "MultiDiscrete", "Tuple", "WrapperSpec"),
    *("Path", "array", "dirname", "float32", "full", "join", "ones", "resolve", "with_name"),
    *("dataclass", "dict", "field", "float", "int", "len", "list", "range", "str", "tuple"),
    *("abstractmethod", "cached_property", "classmethod", "property", "setter", "staticmethod"),
    *("partial", "wrapper_spec", "zeros"),
}


@functools.lru_cache(maxsize=64)
def used_parts(modules: tuple[Source, ...], names: frozenset[str]) -> list[ast.Module]:
    """Each module without what the task cannot use. The task is known to use `names`."""
    trees = [syntax_tree(module) for module in modules]
    waiting = [each for tree in trees for each in tree.body if not _is_main_block(each)]
    # A module of settings may be handed to a library, which reads names that we cannot know.
    helpers = {each for tree in trees if not _defines_tasks(tree) for each in tree.body}
    kept: list[ast.stmt] = []
    used = set(names)
    while needed := [each for each in waiting if each in helpers or _is_needed(each, used)]:
        waiting = [each for each in waiting if each not in needed]
        kept += needed
        for node in (node for statement in needed for node in ast.walk(statement)):
            if _computes_a_name(node):
                return trees
            used.update(_mentions(node))
    return [
        ast.Module([_without_unused_classes(s, used) for s in tree.body if s in kept], [])
        for tree in trees
    ]


def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _defines_tasks(tree: ast.Module) -> bool:
    has_subclass = any(isinstance(each, ast.ClassDef) and each.bases for each in tree.body)
    return has_subclass or any(_last_name(node) == "register" for node in ast.walk(tree))


def _is_needed(statement: ast.stmt, used: set[str]) -> bool:
    match statement:
        case ast.Expr(ast.Call() as call) if _last_name(call.func) == "register":
            task_id = _argument(call, 0, "id")
            if isinstance(task_id, ast.Constant) and _is_harmless(*call.args, *call.keywords):
                # The version is left out, because an id without one means the latest.
                return words_in(re.sub(r"-v\d+$", "", str(task_id.value))) <= used
        case ast.Import() | ast.ImportFrom(level=0):
            modules = [getattr(statement, "module", alias.name) for alias in statement.names]
            packages = {module.partition(".")[0] for module in modules} - {*NUMERICAL}
            if packages <= sys.stdlib_module_names - {"__future__"}:
                bound = {(each.asname or each.name).partition(".")[0] for each in statement.names}
                return not bound.isdisjoint(used | {"*"})
        case _ if (defined := _defined_names(statement)) is not None:
            return any(name in used or name in ("__getattr__", "__path__") for name in defined)
    return True


def _defined_names(statement: ast.stmt) -> list[str] | None:
    """The names that a statement defines, or None if running it may do more than that."""
    match statement:
        case ast.Pass():
            return []
        case ast.FunctionDef() if _has_harmless_decorators(statement):
            return [statement.name] if _is_harmless(statement.args) else None
        case ast.ClassDef() if _has_harmless_decorators(statement) and not statement.keywords:
            only_defines = all(_defined_names(each) is not None for each in statement.body)
            return [statement.name] if only_defines and _is_harmless(*statement.bases) else None
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return [name] if _is_harmless(statement) else None
    return None


def _has_harmless_decorators(definition: ast.FunctionDef | ast.ClassDef) -> bool:
    functions = [getattr(each, "func", each) for each in definition.decorator_list]
    return all(_last_name(function) in _HARMLESS_CALLS for function in functions)


def _is_harmless(*nodes: ast.AST) -> bool:
    for node in nodes:
        if isinstance(node, ast.NamedExpr):
            return False
        if isinstance(node, ast.Call) and _last_name(node.func) not in _HARMLESS_CALLS:
            return False
        # The body of a lambda does not run until it is called.
        inner = [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)
        if not _is_harmless(*inner):
            return False
    return True


def _mentions(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name, asname=str()):
            yield name
        case ast.alias("*"):
            yield "__all__"
        case ast.Constant(str(text)):
            yield from words_in(text)


def _computes_a_name(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        name = node.name if isinstance(node, ast.FunctionDef) else getattr(node, "arg", None)
        return (name or _last_name(node)) in _INDIRECT_NAMES
    match _last_name(node.func):
        case "getattr" | "hasattr":
            return not isinstance(_argument(node, 1, "name"), ast.Constant)
        case "make" | "make_vec" | "spec":
            return not isinstance(_argument(node, 0, "id"), ast.Constant | None)
        case "register" | "WrapperSpec":
            return _is_computed_text(_argument(node, 1, "entry_point"))
    return False


def _is_computed_text(entry_point: ast.expr | None) -> bool:
    match entry_point:
        case ast.JoinedStr([*_, ast.Constant(str(end))]) | ast.BinOp(right=ast.Constant(str(end))):
            return ":" not in end  # f"{__name__}:Maze" still names the class
        case ast.Call():
            return _last_name(entry_point.func) != "partial"
    return isinstance(entry_point, ast.JoinedStr | ast.BinOp)


def _without_unused_classes(statement: ast.stmt, used: set[str]) -> ast.stmt:
    """A package often imports each of its tasks by name. A name in lower case may be a module."""
    if isinstance(statement, ast.ImportFrom):
        statement = copy.copy(statement)
        statement.names = [
            alias for alias in statement.names if alias.name in used or not alias.name[0].isupper()
        ]
    return statement


def _is_main_block(statement: ast.stmt) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.unparse(statement).startswith("if __name__ == '__main__':")


def _argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg in (name, None)), None)


def _last_name(node: ast.AST) -> str | None:
    """For example "register", for both `register` and `gymnasium.register`."""
    return getattr(node, "attr", None) or getattr(node, "id", None)
