"""The manual's examples run, its links lead somewhere, and it leaves out no key or field."""

import re
from pathlib import Path

import pytest
import yaml

import dessim
from dessim.examples import example_text
from dessim.scenarios.loader import json_schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [pytest.param(block, id=page.name) for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


def quoted_words(page):
    spans = re.findall(r"`([^`\n]+)`", page.read_text("utf-8"))
    return set(re.findall(r"\w+", " ".join(spans)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("text", blocks("yaml"))
def test_scenarios_run(text):
    scenario = yaml.safe_load(text)
    dessim.load(scenario)
    scenario.pop("search", None)
    result = dessim.simulate(dessim.load(scenario))
    assert result.step_time_s > 0
    assert result.warnings == []


@pytest.mark.parametrize("code", blocks("python"))
def test_python_snippets_run(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    readme, *manual = PAGES
    assert [page.name for page in manual if f"](docs/{page.name})" not in readme.read_text("utf-8")] == []


def test_every_scenario_key_is_described():
    schema = json_schema()
    keys = set(re.findall(r"\w+", " ".join(_property_names(schema))))
    assert {"cluster", "oversubscription"} <= keys
    assert keys.difference(*map(quoted_words, PAGES), anchors(ROOT / "docs/scenario.md")) == set()


def _property_names(node):
    if isinstance(node, dict):
        yield from node.get("properties", ())
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _property_names(child)


def test_every_result_field_is_described():
    result = dessim.simulate(dessim.load(yaml.safe_load(example_text("straggler")))).to_dict()
    fields = {*result, *result["breakdown_s"], *result["phases_s"], *result["memory"], *result["links"][0]}
    assert fields - quoted_words(ROOT / "docs/results.md") == set()
