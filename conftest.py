"""Turns pytester on, and holds the fixtures that the tests share."""

import gc
import importlib
import json
import pkgutil
from pathlib import Path

import pytest

import pytest_npucov

pytest_plugins = [
    "pytester",
    "tests.fixtures.generics",
    "tests.fixtures.nets",
    "tests.fixtures.repository",
    "tests.fixtures.samples",
]

ROOT = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUCOV_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NPUCOV_RAISE_BUGS", "1")  # or a rule's bug would be an uncosted kernel
        yield


@pytest.fixture(scope="session")
def repository():
    return ROOT


def mlp_text(layers=2, width=64, dtype="bf16", *, other=None, tail=""):
    """Linalg for `layers` matmuls of 8 x width by width x width, each 2 * 8 * width**2 FLOPs.

    `other` gives some layers another dtype, and `tail` is one more line before the return.
    """
    x = f"tensor<8x{width}x{dtype}>"
    lines = [f"func.func @main(%x0: {x}) -> {x} {{", f"  %zero = arith.constant 0.0 : {dtype}"]
    for n in range(layers):
        w = f"tensor<{width}x{width}x{(other or {}).get(n, dtype)}>"
        lines += [
            (
                f"  %w{n} = flow.tensor.constant "
                f'#flow.parameter.named<"model"::"layers.{n}.proj.weight"> : {w}'
            ),
            f"  %e{n} = tensor.empty() : {x}",
            f"  %f{n} = linalg.fill ins(%zero : {dtype}) outs(%e{n} : {x}) -> {x}",
            f"  %x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {x}, {w}) outs(%f{n} : {x}) -> {x}",
        ]
    lines += [tail.replace("$T", x).replace("$X", f"%x{layers}"), f"  return %x{layers} : {x}", "}"]
    return "\n".join(["module {", *filter(None, lines), "}", ""])


@pytest.fixture(scope="session")
def mlp():
    return mlp_text


class Project:
    """A miniature project with one model, `net`, and a target that takes bf16 matmuls."""

    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        self.write("npu.toml", '[[kernel]]\nkind = "matmul"\ndtypes = ["bf16"]\n')
        self.configure()
        self.compile()

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def configure(self, model="", top=""):
        """`model` goes at the end, in the table of `net`; `top` among the top-level keys."""
        head = '[tool.npucov]\ntarget = "npu.toml"\n' if "target" not in top else "[tool.npucov]\n"
        net = '[tool.npucov.models.net]\npath = "build/net"\n'
        self.write("pyproject.toml", f"{head}{top}\n{net}{model}\n")

    def compile(self, model="net", **changes):
        for phase in ("1.input", "4.global-optimization"):
            self.write(f"build/{model}/module.{phase}.mlir", mlp_text(**changes))

    def run(self, *arguments):
        return self.pytester.runpytest("-p", "no:benchmark", *arguments)

    def check(self, *arguments):
        return self.run("--npucov", *arguments)

    def update(self, *arguments):
        result = self.check("--npucov-update", *arguments)
        assert result.ret == 0
        return result

    def baselines(self):
        files = sorted(path for path in (self.path / "baselines").rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}

    def edit_baselines(self, change, pattern="*.json"):
        for path in (self.path / "baselines" / "net").glob(pattern):
            document = json.loads(path.read_text())
            change(document)
            path.write_text(json.dumps(document))


@pytest.fixture(scope="session")
def _preloaded():
    """pytester forgets what a run imported, and numpy cannot be imported twice."""
    importlib.import_module("tabulate")  # each run would spend a fifth of its time on this
    for module in pkgutil.walk_packages(pytest_npucov.__path__, "pytest_npucov."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


@pytest.fixture
def project(pytester, monkeypatch, _preloaded):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn benchmarks off
    gc.freeze()  # or each miniature run would search all that earlier tests have loaded
    yield Project(pytester)
    gc.unfreeze()


@pytest.fixture
def guarded(project):
    """The project with its baselines stored."""
    project.update()
    return project


@pytest.fixture
def npucov(capsys):
    """Runs the command line, and gives its status, its output and its errors."""
    from pytest_npucov.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
