import itertools
import json
import re
from urllib.parse import unquote
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from airsill_trainer.evaluation.gate import Decision
from airsill_trainer.evaluation.results import Entry, Study, summarise, to_json
from airsill_trainer.evaluation.sensitivity import sensitivity
from airsill_trainer.metrics import score
from airsill_trainer.reports import model_page

DECISION = Decision(
    deploy=False,
    reason="Do not deploy svr: it is no good.",
    mae=3.0,
    baseline="holding the last reading",
    baseline_mae=2.0,
    gain=-0.5,
    outage_s=3600.0,
    rows="",
)


def study_with_errors(model_error, baseline_error, rows=200, **entry):
    """Simulated SO2, predicted with the given errors in turn."""
    observed = np.random.default_rng(0).gamma(3, 10, rows).round()
    entries = (
        Entry(name="svr", predicted=observed + np.resize(model_error, rows), **entry),
        Entry(name="linear", predicted=observed + np.resize(baseline_error, rows), baseline=True),
        Entry(name="mean", predicted=np.full(rows, 30.0), baseline=True),
    )
    return Study(
        target="so2",
        unit="ppb",
        interval_s=3600.0,
        times=1_700_000_000 // 3600 * 3600 + 3600.0 * np.arange(rows),
        observed=observed,
        entries=entries,
        decision=DECISION,
        model="svr",
    )


def metrics_json(study):
    return json.loads(to_json(summarise(study)), parse_constant=pytest.fail)


@pytest.fixture
def report():
    return lambda study: model_page.render(study, summarise(study))


def words(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.S).split())


def figure_words(html):
    sources = re.findall(r'src="data:image/svg\+xml,([^"]*)"', html)
    return [" ".join(ElementTree.fromstring(unquote(s)).itertext()) for s in sources]


def test_metrics_json_is_strict_and_holds_every_entrys_scores():
    found = metrics_json(study_with_errors([1, -1], [3, -3], fold_rmse=(1.0, 2.0, 6.0)))
    assert (found["model"], found["test"]["rmse"]) == ("svr", 1)
    assert found["baselines"]["linear"]["test"]["mae"] == 3
    assert found["baselines"]["mean"]["test"]["corr"] is None
    assert found["models"]["svr"]["cross_validation"]["rmse"] == 3
    assert len(found["models"]["svr"]["criteria_passed"]) == 13
    assert "mcm2" in found["criteria_not_assessed"]


def test_coverage_counts_the_observations_inside_the_interval():
    observed = study_with_errors(0, 0).observed
    lower = observed + np.resize([-1, -1, 0, 1], 200)
    found = metrics_json(study_with_errors(1, 3, lower=lower, upper=lower + 2))
    highest = observed >= np.quantile(observed, 0.9)
    inside = np.resize([1, 1, 1, 0], 200)
    assert found["models"]["svr"]["interval"] == approx(
        {"coverage": 0.75, "coverage_of_highest": inside[highest].mean(), "width": 2}
    )


@pytest.mark.parametrize(
    ("model_error", "baseline_error", "comparison"),
    [
        (1, 3, "The best baseline, linear, is behind svr: test RMSE 3.00 against 1.00 ppb."),
        (3, 2, "The linear baseline beats svr: test RMSE 2.00 against 3.00 ppb."),
        (2.0004, 2, "The linear baseline beats svr: test RMSE 2.0000 against 2.0004 ppb."),
        (
            [1] * 100 + [3] * 100,
            [4] * 100 + [1] * 100,
            "The linear baseline is level with svr, within chance: "
            "test RMSE 2.92 against 2.24 ppb.",
        ),
    ],
)
def test_one_sentence_says_how_the_best_baseline_did(model_error, baseline_error, comparison):
    summary = summarise(study_with_errors(model_error, baseline_error))
    assert summary["best_baseline"]["comparison"] == comparison


def test_the_report_has_every_part(report):
    cells = itertools.product((500, 1000), (0.1, 0.2), (1, 2))
    study = study_with_errors(
        3,
        2,
        training=score([1, 2, 3], [8, 9, 10]),
        tuning=tuple({"C": c, "epsilon": e, "sigma": s, "rmse": c + s + e} for c, e, s in cells),
        importance={"co": 3.0, "rh": 1.0},
        formula="so2 = 4 + 2 * max(0, co - 1)",
    )
    inputs = np.column_stack([study.observed, -study.observed])
    html = report(
        replace(
            study,
            zone=ZoneInfo("Asia/Shanghai"),
            sensitivity=sensitivity(inputs, study.observed, ["co", "rh"]),
            dropped_rows={"no so2 value": 1234},
            dropped_inputs={"rain": "constant"},
        )
    )
    for part in (
        "2023-11-15 06:00",
        "The linear baseline beats svr",
        "svr 7.00 350 7.00",
        "MCM₂ has no formula",
        "C 500 500 1000 1000 sigma 1 2 1 2 epsilon 0.1 501.1 502.1 1,001 1,002 epsilon 0.2 501.2",
        "co 0.75 1.00 1.00 0.71 rh 0.25 -1.00 -1.00 0.71",
        "so2 = 4 + 2 * max(0, co - 1)",
        "no so2 value 1,234",
        "rain (constant)",
    ):
        assert part in words(html)
    assert html.count('class="badge') == 13 + 1
    titles = ["The test period", "Around the", "Observed against", "Q-Q", "Residuals", "along the"]
    assert all(title in figure for title, figure in zip(titles, figure_words(html), strict=True))
    assert not re.search(r'(src|href)="(?!data:|#)', html)


def test_the_report_opens_with_the_verdict_alone_and_explains_its_terms(report):
    text = words(report(study_with_errors(1, 3)).partition("<main>")[2])
    opening = text.partition("Against doing nothing")[0]
    assert opening.startswith("Do not deploy svr: it is no good. What to do")
    assert "will not run it, unless it was trained with --force" in opening
    assert not re.search("RMSE|MAE|NSE|baseline|chance", opening)
    for term in ("MAE Mean absolute error", "RMSE Root mean square", "NSE Nash-Sutcliffe"):
        assert term in text


def test_models_that_lie_together_in_the_taylor_diagram_share_a_label(report):
    html = report(study_with_errors([1, -1], [1.01, -1.01]))
    assert "1, 2" in figure_words(html)[-1]
    assert "1&nbsp;svr, 2&nbsp;linear, 3&nbsp;mean." in html


def test_a_comparison_leads_with_the_best_model_and_plots_each(report):
    study = study_with_errors(3, 2, importance={"co": 1.0})
    mars = Entry(name="mars", predicted=study.observed + 1)
    html = report(replace(study, model=None, split="random", entries=(*study.entries, mars)))
    assert "The best baseline, linear, is behind mars" in html
    assert "flatters every model" in html
    assert "importance is that in svr" in html
    assert sum("Q-Q" in figure for figure in figure_words(html)) == 2


def test_users_text_stays_text(report):
    name = "<script>$x^$</script>"
    study = study_with_errors(1, 2, inputs=(name,), importance={name: 1.0}, formula=name)
    html = report(replace(study, target=name, unit=name, sources=(name,), notes=(name,)))
    assert "<script" not in html
    assert name in figure_words(html)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observed", [[5.0], [0.0] * 40, [3.0, -2.0, 900.0]])
def test_degenerate_test_rows_show_dashes_and_never_nan(report, observed):
    study = replace(study_with_errors(1, 2, rows=len(observed)), observed=np.array(observed))
    assert not re.search(r"\b(nan|inf)\b", words(report(study)))
    assert metrics_json(study)["test"]["mae"] > 0


def test_the_report_stays_small_on_many_rows(report):
    errors = np.random.default_rng(1).normal(0, 5, 100_000)
    assert len(report(study_with_errors(errors, 7, rows=100_000))) < 500_000
