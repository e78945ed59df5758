"""docs/api.md is a promise: the code has all that it lists, offers nothing more, and no plugin needs more."""

import ast
import functools
import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "core/src/pyre", *ROOT.glob("plugins/*/src/pyre_*")]
Parameter = inspect.Parameter
source_of = functools.cache(inspect.getsource)


def read_page():
    """For each module, the names in the first column of its tables, as (class or None, name, parameters or None)."""
    pages = "\n".join(page.read_text(encoding="utf-8") for page in [ROOT / "docs/api.md", *ROOT.glob("docs/api/*.md")])
    page = re.sub(r"(?s)### Syntax\n.*?(?=###)", "", pages)
    modules = {}
    for section in page.split("\n## ")[1:]:
        entries = modules[section.split()[0]] = []
        last = None
        for cell in re.findall(r"(?m)^\| (`.*?`) \|", section):
            for dot, name, parameters in re.findall(r"`(\.?)(\w+)(\(.*?\))?`", cell):
                entries.append((last if dot else None, name, parameters or None))
                last = last if dot else name
    return modules


MODULES = read_page()
OFFERED = {module: {name for owner, name, _ in entries if not owner} for module, entries in MODULES.items()}


def has_member(owner, name):
    """A field without a default, and one that `__init__` sets, show only in the source."""
    sources = (source_of(base) for base in owner.__mro__ if base.__module__.startswith("pyre"))
    return name in dir(owner) or any(re.search(rf"self\.{name}\b(?!\()|\n    {name}: ", text) for text in sources)


def parameters_of(owner, name, found):
    if hasattr(found, "_fields"):  # a named tuple has no `__init__`
        return list(inspect.signature(found).parameters.values())
    signature = inspect.signature(found.__init__ if inspect.isclass(found) else found)
    takes_self = inspect.isclass(found) or (owner and inspect.isfunction(inspect.getattr_static(owner, name)))
    return list(signature.parameters.values())[bool(takes_self) :]


def incompatibility(promised, actual):
    """Why a call that fits the parameters `promised` might not fit `actual`, or None."""
    by_name = {parameter.name: parameter for parameter in actual}
    for position, parameter in enumerate(promised):
        real = by_name.pop(parameter.name, None)
        if real is None or real.kind != parameter.kind:
            return f"it lacks {parameter}"
        if parameter.kind < Parameter.VAR_POSITIONAL and actual[position] is not real:
            return f"{parameter.name} has moved"
        any_will_do = parameter.default is ... and real.default is not Parameter.empty
        if real.default != parameter.default and not any_will_do:
            return f"{parameter.name} has another default"
    required = [p.name for p in by_name.values() if p.default is Parameter.empty and not str(p).startswith("*")]
    return f"it needs {required[0]}" if required else None


def written(parameters):
    return list(inspect.signature(eval(f"lambda {parameters[1:-1]}: None")).parameters.values())


@pytest.mark.parametrize("module", MODULES)
def test_each_name_and_signature_is_as_promised(module):
    namespace = importlib.import_module(module)
    assert set(namespace.__all__) == OFFERED[module]
    for owner_name, name, parameters in MODULES[module]:
        owner = getattr(namespace, owner_name) if owner_name else None
        assert has_member(owner, name) if owner else hasattr(namespace, name), name
        if parameters:
            actual = parameters_of(owner, name, getattr(owner or namespace, name))
            assert not incompatibility(written(parameters), actual), f"{name}{parameters}"


@pytest.mark.parametrize("changed", ["(b, a=1)", "(a)", "(a, b=2)", "(a, *, b=1)", "(a, c=0, b=1)", "(a, b=1, *, c)"])
def test_a_change_that_breaks_a_call_is_noticed(changed):
    assert incompatibility(written("(a, b=1)"), written(changed))
    assert not incompatibility(written("(a, b=1)"), written("(a, b=1, c=2)"))


def test_no_other_module_offers_anything():
    files = [file for package in PACKAGES for file in package.rglob("*.py")]
    offering = [file for file in files if re.search(r"(?m)^__all__", file.read_text(encoding="utf-8"))]
    names = {re.sub(r".*/src/|(/__init__)?\.py", "", file.as_posix()).replace("/", ".") for file in offering}
    assert names == set(MODULES)


def dotted_names(code):
    """What `code` imports, what it takes of the modules that it imports, and its "module:attribute" references."""
    nodes, bound = list(ast.walk(ast.parse(code))), {"pyre": "pyre"}
    imported = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            bound |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
            imported += [prefix + alias.name for alias in node.names]
    chains = (
        re.match(r"[\w.]*", ast.unparse(node))[0].partition(".") for node in nodes if isinstance(node, ast.Attribute)
    )
    taken = [f"{bound[first]}.{rest}" for first, _, rest in chains if bound.get(first) in MODULES]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    references = [text.replace(":", ".") for text in texts if re.fullmatch(r"pyre[\w.]*:\w+|pyre_\w+\.[\w.]+", text)]
    return [*imported, *taken, *references]


def is_offered(name):
    """Whether a dotted name is outside Pyre, or is a module of the API, or is in one."""
    if name.partition(".")[0] not in {package.name for package in PACKAGES}:
        return True
    return name in (*MODULES, "pyre.__version__") or any(
        f"{name}.".startswith(f"{m}.{n}.") for m, names in OFFERED.items() for n in names
    )


def test_the_examples_and_the_docs_use_only_what_is_offered():
    used = {name for file in ROOT.glob("examples/**/*.py") for name in dotted_names(file.read_text(encoding="utf-8"))}
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text(encoding="utf-8")
        for code in re.findall(r"(?ms)^```python\n(?!# examples/)(.*?)^```", text):
            used.update(dotted_names(code))
        if page.name != "architecture.md":  # which describes the private modules
            used.update(re.findall(r"`(pyre\w*(?:\.\w+)+)", text))
    used -= {
        "pyre.state",
        "pyre.seeded",
        "pyre.assertions",
        "pyre.name",
        "pyre.scale",
        "pyre.shape",
        "pyre.zero_point",
        "pyre.wrapper",
        "pyre.written",
    }  # attributes, and keys
    assert not sorted(name for name in used if not is_offered(name))


@pytest.mark.parametrize(
    "code",
    [
        "from pyre.storage.cache import keep",
        "import pyre.storage.cache",
        "from pyre import system\nsystem.libc",
        "import pyre\npyre.options.convert",
        "def late():\n    from pyre.ir import SymbolTable as table",
        "Entry('cse', 'pyre.passes.cse:cse')",
    ],
)
def test_each_way_to_a_private_name_is_noticed(code):
    assert not all(map(is_offered, dotted_names(code)))


@pytest.mark.parametrize("package", PACKAGES[1:], ids=lambda package: package.name)
def test_a_plugin_uses_only_what_is_offered(package):
    used = {
        (name, file.relative_to(package).as_posix())
        for file in package.rglob("*.py")
        for name in dotted_names(file.read_text(encoding="utf-8"))
        if name.partition(".")[0] != package.name
    }
    assert not sorted((name, file) for name, file in used if not is_offered(name))
