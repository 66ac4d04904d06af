"""The docs' examples run, and the docs keep up with the code."""

import importlib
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
MODULES = [
    "crf",
    "crf.inspection",
    "crf.dropout",
    *(f"crf.dropout.{m}" for m in ("torch", "lightning", "keras")),
]


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    run_python(EXAMPLES[page], cwd=tmp_path, env=os.environ | {"KERAS_BACKEND": "jax"})


def test_quick_start(tmp_path):
    output = run_python(
        "import runpy; runpy.run_module('crf.quickstart', run_name='__main__')", cwd=tmp_path
    )
    assert float(re.search(r"wines: (\S+)", output)[1]) > 0.9
    assert "flavanoids" in output and "Eq. 14 keeps" in output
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


def test_the_reference_lists_every_public_name(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    names = [name for module in MODULES for name in importlib.import_module(module).__all__]
    assert not [name for name in names if not re.search(rf"[`.]{name}\b", reference)]


def test_the_results_page_matches_the_stored_runs():
    page = (ROOT / "docs" / "experiment-results.md").read_text("utf-8")
    assert page == report.HEAD + report.tables(report.load(results.DEFAULT_PATH))
