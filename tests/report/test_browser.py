"""The pages in real Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import medtree_sql
from medtree_sql.report.comparison import comparison_page
from medtree_sql.report.diagram import trees_html
from tests.payments.tables import STUDY, claims
from tests.support import missing


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        missing("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, path):
    """The page, which must say nothing, ask for nothing, and stay within its width."""
    page, events = browser.new_page(viewport={"width": 1200, "height": 900}), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda item: events.append(getattr(item, "url", item)))
    page.goto(path.as_uri())
    yield page
    assert events == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200
    page.close()


def drawn(page, selector):
    """How many of these take up room."""
    return page.locator(selector).evaluate_all("all => all.filter(e => e.getBoundingClientRect().width > 3).length")


@pytest.mark.parametrize("lang", [pytest.param("en", marks=pytest.mark.slow), "zh"])
def test_a_deep_tree_with_long_code_lists(browser, tmp_path, lang):
    frame = claims((("<script>alert(1)</script>", 9000), ("<img src=x>", 300)))
    code = np.random.default_rng(0).integers(0, 120, len(frame))
    frame = frame.assign(code=[f"手术-{n:03}" for n in code], paid=frame["paid"] * np.exp(code % 7 / 3))
    options = STUDY | {"features": "surgery,days,ward,code", "lang": lang}
    forest = medtree_sql.standards(frame, output=tmp_path, **options).forest
    assert max(len(path) for _, path in forest.trees[1].walk()) == 7

    with opened(browser, tmp_path / "report.html") as page:
        groups = len(forest.study.groups)
        assert drawn(page, ".medtree .leaf") == drawn(page, "td.rule") == page.locator("svg .box").count() == groups
        assert (drawn(page, "svg .one-se"), drawn(page, "svg .dots"), drawn(page, "table.factor")) == (2, 4, 7)
        assert page.locator("section h2").all_inner_texts() == ["<img src=x>", "<script>alert(1)</script>"]
        assert (
            page.locator("h1").inner_text()
            == {"en": "Payment standards and limits", "zh": "病种支付标准与支付上限"}[lang]
        )
        assert page.locator(".medtree, .scroll").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
        page.locator("#overview + .scroll a").last.click()
        assert abs(page.locator("#t1").bounding_box()["y"]) < 2
        assert page.pdf(prefer_css_page_size=True).count(b"/Type /Page\n") > 3


@pytest.mark.parametrize(
    "options",
    [
        {"target": "paid", "log": True, "by": "disease"},
        {"target": "paid", "algorithm": "chaid"},
        {"target": "ward", "algorithm": "id3", "features": "surgery,hospital,disease"},
        {"target": "surgery", "features": "paid,days", "cv": 0},
    ],
)
def test_any_model_with_its_evaluation(browser, tmp_path, options):
    model = medtree_sql.fit(claims(), **{"features": STUDY["features"]} | options)
    medtree_sql.write_report(model, tmp_path / "page.html", evaluation=medtree_sql.evaluate(model, claims(seed=2)))
    with opened(browser, tmp_path / "page.html") as page:
        assert drawn(page, ".medtree .leaf") == drawn(page, "td.rule") == len(model.leaves)
        assert drawn(page, "#evaluation svg circle") >= 4
    (tmp_path / "cell.html").write_text(trees_html(model.forest, "en"), encoding="utf-8")
    with opened(browser, tmp_path / "cell.html") as page:
        assert drawn(page, ".medtree .leaf") == len(model.leaves)


def test_a_learning_curve(browser, tmp_path):
    rows = [
        (size, name, 5, mean, mean - 0.01, mean + 0.01)
        for name in ("id3", "cart")
        for size, mean in ((50, 0.7), (90, 0.8))
    ]
    curve = pd.DataFrame(rows, columns=["size", "algorithm", "runs", "mean", "ci_low", "ci_high"])
    differences = curve[2:].assign(baseline="id3", p_value=np.nan)
    (tmp_path / "page.html").write_text(comparison_page(curve, differences, "accuracy", "zh"), encoding="utf-8")
    with opened(browser, tmp_path / "page.html") as page:
        assert drawn(page, "svg .band") == drawn(page, "svg .dots") == 2
        assert "69.00% … 71.00%" in page.inner_text("body")
