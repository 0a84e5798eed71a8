"""The examples in the docs do what the docs say."""

import re
import tomllib
from pathlib import Path

import pytest

from nncompat import registry
from nncompat.settings import load_settings

ROOT = Path(__file__).parents[1]


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_every_case_is_listed_as_it_is_declared():
    rows = (ROOT / "docs/cases.md").read_text("utf-8").splitlines()
    for case in (case for case in registry.cases().values() if case.kind != "release"):
        assert any(f"`{case.id}`" in row and case.summary in row for row in rows), case.id


@pytest.mark.usefixtures("torch")
def test_the_readme_shows_real_output(project):
    project.write("model.py", *blocks("README.md"))
    command, *shown = blocks("README.md", "console")[0].splitlines()
    output = project.run(*command.split()[2:])[1]
    assert [line for line in shown if line.removesuffix("...") not in output] == []


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("page", ["docs/models.md", "docs/reference.md", "docs/simulation.md"])
def test_scripts_run(project, page):
    assert project.python(project.write("example.py", *blocks(page), "print('done')")) == "done\n"


@pytest.mark.usefixtures("torch")
def test_the_pytest_examples_pass(pytester):
    pytester.makepyfile("\n".join(blocks("docs/pytest.md")))
    result = pytester.runpytest_subprocess("-v")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*[[]model-copies-make_encoder-torch:cpu[]] PASSED*"])


def test_the_example_case_catches_its_fault(project):
    project.install("nncompat.cases", blocks("docs/extending.md")[0])
    assert project.run("run", "-k", "max-keeps-nan", "-t", "*:numpy")[0] == 0
    assert [cell["status"] for cell in project.results["cells"]] == ["pass", "known"]


def test_the_example_backend_agrees_with_numpy(project):
    source = blocks("docs/extending.md")[1]
    project.install("nncompat.backends", source, "metal", "plugin:MetalBackend")
    assert project.run("run", "-k", "layer-parity", "-t", "reference:metal")[0] == 0
    assert project.statuses() == {"layer-parity": "pass"}


def test_the_example_rule_is_a_real_one():
    ((name, shown),) = tomllib.loads(*blocks("docs/scan-rules.md", "toml")).items()
    table = (ROOT / "harness/nncompat/migration/rules/tables/dtypes.toml").read_text("utf-8")
    assert shown.items() <= tomllib.loads(table)[name].items()


def test_the_example_settings_load(project):
    examples = *blocks("docs/commands.md", "toml"), *blocks("docs/models.md", "toml")
    settings, _ = load_settings(project.write("pyproject.toml", *examples).parent)
    assert settings.timeout == 600
    assert [waiver.case for waiver in settings.waivers] == ["runs-in-float16"]
    assert settings.waivers[0].names_any(registry.cases())


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in slugs, f"{file}#{anchor}"
