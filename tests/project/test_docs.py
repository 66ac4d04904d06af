"""The docs' examples run, and the docs keep up with the code."""

import os
import re

import pytest

from benchmarks.experiments import report, results

from ..helpers import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    run_python(EXAMPLES[page], cwd=tmp_path, env=os.environ | {"KERAS_BACKEND": "jax"})


@pytest.mark.parametrize(
    ("arguments", "pair"), [([], "age +sex"), (["titanic"], "sex +passengerClass")]
)
def test_quick_start(tmp_path, arguments, pair):
    code = "import runpy; runpy.run_module('crf.quickstart', run_name='__main__')"
    output = run_python(code, *arguments, cwd=tmp_path)
    assert float(re.search(r"rows: (\S+)", output)[1]) > 0.4
    assert float(re.search(rf"{pair} +\S+ +(\S+)", output)[1]) < 0.06
    assert re.search(
        r"difference of [+-]\S+ \(95% interval \S+ to \S+\)\.$", " ".join(output.split())
    )
    assert (tmp_path / "top_pairs.png").stat().st_size > 0


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links and not [
        (page.name, link) for page, link in links if not (page.parent / link).exists()
    ]


def test_the_oldest_tested_versions_are_the_declared_floors():
    declared = (
        (ROOT / "pyproject.toml").read_text("utf-8").split("docs = ")[0].split("[project]")[1]
    )
    floors = set(re.findall(r'"([a-z][\w-]*)>=([\d.]+?)(?:\.0)*"', declared))
    oldest = (ROOT / "tests" / "oldest.txt").read_text("utf-8")
    assert floors == set(re.findall(r"(?m)^([\w-]+)==([\d.]+?)(?:\.0)*$", oldest)) != set()


def test_the_results_page_matches_the_stored_runs():
    page = (ROOT / "docs" / "experiment-results.md").read_text("utf-8")
    assert page == report.HEAD + report.tables(report.load(results.DEFAULT_PATH))
