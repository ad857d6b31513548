import ast
import sys
from pathlib import Path

import pytest
from helpers import run

import popout
from popout.cli import main

LAYERS = [
    "runtime", "ops", "data", "reports", "models", "evaluation", "checking", "labeling",
    "prediction", "training", "annotation", "demonstration",
]  # fmt: skip


@pytest.fixture
def shell(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["popout", *map(str, arguments)])
        monkeypatch.setattr("popout.cli.keep_freed_memory", lambda: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


def test_help_loads_no_heavy_library():
    done = run("--help", command=[sys.executable, "-X", "importtime", "-m", "popout"])
    assert "predict" in done.stdout and "torch" not in done.stderr and "numpy" not in done.stderr


def test_training_imports_without_a_web_framework():
    code = (
        "import sys; sys.modules.update(fastapi=None, pydantic=None); import popout; popout.train"
    )
    assert run("-c", code, command=[sys.executable]).returncode == 0


@pytest.mark.parametrize(
    "verb", ["label", "train", "predict", "evaluate", "check", "annotate", "demo", "export"]
)
def test_every_verb_has_an_example_and_a_python_twin(shell, verb):
    assert f"Example: popout {verb}" in shell(verb, "--help")[1] and callable(getattr(popout, verb))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("label nowhere -o out", "nowhere"),
        ("label data -o out --recipe papr", "did you mean paper"),
        ("label data -o out --depth-near up", "bright or dark"),
        ("label data -o out --intrinsics 1,2", "fx,fy,cx,cy"),
        ("train data -o run --model casgn", "did you mean casgnn"),
        ("train data -o run --backbone resnet18x", "did you mean resnet18"),
        ("train data -o run --epochs 0", "at least 1"),
        ("train data -o run --config none.toml", "none.toml"),
        ("predict none.jpg -o out", "none.jpg"),
        ("predict data -o out --model data", "config.json"),
        ("predict data -o out --save cutuot", "did you mean cutout"),
        ("predict data -o out --device gpu", "unknown device"),
        ("predict data -o out --model none.onnx", "none.onnx"),
        ("label data -o out --device cuda:99", "no device cuda:99"),
        ("export shipped -o model.pt", ".onnx"),
        ("evaluate nowhere data", "nowhere"),
        ("evaluate data/mask data --json data/mask/s0.png", "s0.png"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(shell, data, arguments, cause):
    status, _, error = shell(*arguments.split())
    assert status == 2 and cause in error.splitlines()[-1] and error.count("popout:") == 1


def test_status_0_then_1_with_the_failures_listed(shell, data, small_run):
    arguments = "predict", data, "-o", "out", "--model", small_run, "--intrinsics", "80,80,40,30"
    assert shell(*arguments)[0] == 0
    (data / "rgb/[red]x.png").write_bytes(b"")
    status, _, error = shell(*arguments)
    assert status == 1 and "[red]x.png: is not a JPEG" in error and "Wrote 3 maps" in error


def test_imports_point_one_way():
    root = Path(popout.__file__).parent
    for file in root.glob("*/**/*.py"):
        own = LAYERS.index(file.relative_to(root).parts[0])
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("popout."):
                assert LAYERS.index(node.module.split(".")[1]) <= own, (file, node.module)
