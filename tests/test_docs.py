"""The manual and the shipped configs say what the code does."""

import json
import re
import shlex

import jsonschema
import pytest
import yaml

from alphadiana import cli
from alphadiana.config import reference
from alphadiana.config.experiment import load_experiment
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


SHIPPED = [*sorted(ROOT.glob("config/**/*.yaml")), ROOT / "alphadiana/config/template.yaml"]
IN_PAGES = {
    f"{page.name}-{number}": block
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"))
    if re.search("^agent:", block, re.M)
}


@pytest.fixture
def validate(monkeypatch, tmp_path):
    """Tasks that would have to be downloaded are left out."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.csv").write_text(blocks(ROOT / "docs" / "tutorial.md", "csv")[0])
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("OPENAI_MODEL_NAME", "model")
    return lambda path: load_experiment([path], with_tasks="custom" in path.read_text())


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(reference.json_schema())


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_every_shipped_config_is_valid(validate, schema, path):
    experiment = validate(path)
    assert experiment.runs and not experiment.ignored
    schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("name", IN_PAGES)
def test_every_experiment_in_the_docs_is_valid(validate, tmp_path, name):
    (tmp_path / "e.yaml").write_text(IN_PAGES[name])
    assert validate(tmp_path / "e.yaml").runs
    assert yaml.safe_load(IN_PAGES[name])  # as Snakemake reads it first


def test_the_schema_knows_each_components_keys(schema):
    config = {"agent": {"name": "direct_llm", "config": {}}, "benchmark": {"name": "aime"}}
    assert schema.is_valid(config) and not schema.is_valid(config | {"num_sample": 1})
    assert not schema.is_valid(json.loads(json.dumps(config).replace("{}", '{"temprature": 1}')))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        words = [word for word in words if not re.fullmatch(r"[A-Z_]+=.*", word)] or ["export"]
        if words[0] == "alphadiana":
            assert cli.parse(words[1:]).main
        elif words[0].startswith("scripts/"):
            assert (ROOT / words[0]).is_file()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_links_name_headings_that_exist():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{page.name} links to {file}#{anchor}"


def test_the_commands_of_the_first_pages_run(project, endpoint):
    experiments, resuming = (ROOT / "docs" / name for name in ("experiments.md", "resuming.md"))
    project.write(blocks(experiments, "yaml")[0])
    for program, *words in [*commands(experiments), *commands(resuming)]:
        words += ["-s", ROOT / "Snakefile"] * (program == "snakemake")
        output = project.call(program, *words, env={"OPENAI_BASE_URL": endpoint.url})
    assert project.summary("sums")["correct"] == 8 and "Matches:" in output
    (compared,) = json.loads(project.alphadiana("compare", "sums", "sums-reproduction-1", "--json"))
    assert not [key for key in compared["settings"] if "benchmark" in str(key)]


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == reference.markdown()


def test_the_tutorial_leads_to_a_comparison(project, endpoint):
    page = ROOT / "docs" / "tutorial.md"
    files = re.findall(r"\sas\s`(\S+)`:\n\n```\w+\n(.*?)^```", page.read_text(), re.S | re.M)
    for name, text in files:
        project.write(text, name)
    env = {"OPENAI_BASE_URL": endpoint.url}
    output = "".join(project.call(*words, env=env) for words in commands(page))
    assert project.summary("first")["correct"] == 8 and endpoint.ledger()["requests"] == 24
    assert "prompts/careful against prompts/plain" in output
    assert (project.folder("prompts") / "report.html").is_file()
    assert (project.folder("prompts") / "export/tables/comparisons.tex").is_file()
