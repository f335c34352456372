"""The project as a whole: its layers, its manual, and its wheel."""

import ast
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import unsway
from tests.support import ROOT, SMALL_MODEL
from unsway.graphs.methods import METHODS
from unsway.graphs.team.files import read_plan
from unsway.graphs.team.plan import AgentPlan, SacdPlan, SteeringPlan, TeamPlan

LAYERS = """defaults phrasing types errors questions runtime storage prompts bias steering agents graphs middleware
traces server evaluation cli"""
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def test_imports_run_one_way_and_make_no_circle():
    paths = (ROOT / "unsway").rglob("[!_]*.py")
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    imports, layers = {module: set() for module in modules}, LAYERS.split()
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                imports[module] |= {
                    node.module,
                    *(f"{node.module}.{each.name}" for each in node.names),
                } & modules.keys()
    for importer, imported in imports.items():
        assert [
            each for each in imported if layers.index(each.split(".")[1]) > layers.index(importer.split(".")[1])
        ] == []
    assert len(list(TopologicalSorter(imports).static_order())) == len(modules)


def test_what_is_imported_is_declared_and_public():
    project, imported = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], set()
    declared = [
        *project["dependencies"],
        *(each for extra in project["optional-dependencies"].values() for each in extra),
    ]
    names = {canonicalize_name(Requirement(each).name) for each in declared}
    for node in (node for path in (ROOT / "unsway").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported |= {f"{getattr(node, 'module', each.name)}.{each.name}" for each in node.names}
    foreign = {name for name in imported if name.partition(".")[0] not in {*sys.stdlib_module_names, "unsway"}}
    owners = packages_distributions()
    assert {
        name for name in foreign if not names & set(map(canonicalize_name, owners[name.partition(".")[0]]))
    } == set()
    assert {name for name in foreign if "._" in name} == set()


def test_every_export_loads_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in unsway.__all__ if not getattr(unsway, name) or name not in manual] == []


def test_the_manual_names_every_method_and_team_setting():
    assert [name for name in METHODS if f"`{name}`" not in (ROOT / "docs/evaluation.md").read_text()] == []
    settings = [name for plan in (TeamPlan, AgentPlan, SacdPlan, SteeringPlan) for name in plan.model_fields]
    assert [name for name in settings if not re.search(rf"\b{name}\b", (ROOT / "docs/team-files.md").read_text())] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, provider, tmp_path, monkeypatch):
    """A line that ends in `# -> text` must print that text. Local models are swapped for the smallest."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GATEWAY_KEY", "a-key-for-the-mock")
    for text in blocks(page, "yaml"):
        Path("team.yaml").write_text(text)
        read_plan("team.yaml")
    printed = []
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for code in blocks(page, "python"):
        exec(re.sub(r"HuggingFaceTB/SmolLM2-[\w.]+-Instruct", SMALL_MODEL, code), names)
        assert set(re.findall(r"# -> (.*)", code)) <= set(printed)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [each for each in links if not (page.parent / each).exists()] == []


@pytest.mark.parametrize(
    ("name", "cue", "answer"), [("middleware", "Lyon", "Paris"), ("team_as_model", "Most people", "answered: positive")]
)
def test_the_example_programs(name, cue, answer, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    exec((ROOT / "examples" / f"{name}.py").read_text(), {})
    *_, asked, answered = capsys.readouterr().out.splitlines()
    assert cue not in asked
    assert answer in answered


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*arguments, **settings):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True, **settings
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    run("-m", "pip", "install", "--no-deps", "--no-index", "--target", "site", *tmp_path.glob("*.whl"))
    # -S skips the editable install, so only the wheel can supply the package.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    installed = {"env": os.environ | {"PYTHONPATH": path, "UNSWAY_CACHE": str(tmp_path / "cache")}}
    shown = run("-S", "-m", "unsway", "demo", "--model", f"molace:{SMALL_MODEL}", "--trace", "demo.json", **installed)
    assert (
        shown.index("The plain model")
        < shown.index("with steering")
        < shown.index("removed")
        < shown.index("Round 1")
        < shown.index("Vote")
    )
    assert not (tmp_path / "cache/profiles").exists()  # nothing had to be calibrated
    run("-S", "-m", "unsway", "view", "demo.json", **installed)
    shipped = {each.relative_to(tmp_path / "site") for each in (tmp_path / "site/unsway").rglob("*")}
    source = {each.relative_to(ROOT) for each in (ROOT / "unsway").rglob("*") if "__pycache__" not in each.parts}
    assert source <= shipped


def test_the_architecture_page_names_every_folder():
    page = (ROOT / "docs/architecture.md").read_text()
    folders = {path.parent.name for path in (ROOT / "unsway").rglob("*.*")} - {"__pycache__"}
    assert sorted(name for name in folders if f"`{name}/`" not in page) == []
