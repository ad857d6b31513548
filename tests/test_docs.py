import dataclasses
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from popout import Labeler
from popout.cli import app
from popout.demonstration.motorcycle import write_dataset
from popout.labeling.labeler import RECIPES
from popout.models.registry import MODELS
from popout.runtime.settings import read_config
from popout.training.config import TrainConfig
from popout.training.plan import make_plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    return [
        block
        for page in pages
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)
    ]


def test_the_python_examples_run(tmp_path):
    write_dataset(tmp_path / "data")
    for block in blocks("python"):
        exec(block, {})
    assert (tmp_path / "cutout.png").exists() and (tmp_path / "maps/motorcycle.png").exists()


def test_the_shell_examples_parse():
    lines = [
        line.strip() for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines()
    ]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("popout ")
    ]
    assert len(commands) > 10
    for verb, *arguments in commands:
        get_command(app).commands[verb].make_context(verb, arguments)


@pytest.mark.parametrize(
    "text", [*blocks("toml"), *(p.read_text() for p in sorted(ROOT.glob("docs/examples/*.toml")))]
)
def test_the_example_settings_are_valid(text):
    tables = read_config(tomllib.loads(text))
    assert Labeler(config=tables).recipe in RECIPES
    make_plan(tables["model"], tables["train"], None)


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    configs = TrainConfig, *(entry.config for entry in (*MODELS.values(), *RECIPES.values()))
    assert [
        f.name
        for config in configs
        for f in dataclasses.fields(config)
        if f"`{f.name}`" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
