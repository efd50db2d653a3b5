import socket

import pandas as pd
import pytest

from simlink import study
from simlink.motion.trust import CUT_OFF

# Run first by every worker, whose connections the test's own patches would not see.
OFFLINE = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(1))
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as offline:
        for owner, name in (socket.socket, "connect"), (socket, "getaddrinfo"):
            offline.setattr(owner, name, lambda *_, **__: pytest.fail("the demo used the network"))
        on_path = tmp_path_factory.mktemp("offline")
        (on_path / "sitecustomize.py").write_text(OFFLINE)
        offline.syspath_prepend(on_path)
        return out, study.demo(out)


def test_the_survey_is_like_the_papers(demo):
    survey = pd.read_csv(demo[0] / "synthetic-inputs/survey.csv")
    assert len(survey) == 3060
    assert survey["age"].isna().mean() == pytest.approx(0.17, abs=0.001)
    assert len(pd.read_csv(demo[0] / "prediction/buildings.csv")) == survey["damage"].isna().sum()


def test_another_rupture_fits_the_records_well_but_not_exactly(demo):
    ncc = pd.read_csv(demo[0] / "validation/scores.csv").groupby("model")["ncc"].mean()
    assert list(ncc.index) == ["T1", "T2", "T3", "T4"]
    assert ncc.between(0.4, 0.97).all()


def test_the_models_find_what_was_planted(demo):
    scores = pd.read_csv(demo[0] / "damage/scores.csv").query("metric == 'auc'")
    assert (scores.query("model != 'majority'")["mean"] > 0.7).all()
    classes = pd.read_csv(demo[0] / "vulnerability/buildings.csv").groupby("building_class")
    assert classes["vulnerability"].mean().loc[["A", "B", "C1"]].is_monotonic_decreasing


def test_it_finds_that_simulated_shaking_helps(demo):
    gains = pd.read_csv(demo[0] / "damage/differences.csv")
    gains = gains.query("classes == 'DS1' and features == 'simulated shaking'")
    page = demo[1].report.read_text(encoding="utf-8")
    for baseline in ("no shaking", "empirical shaking"):
        of_pair = gains[gains["baseline"] == baseline].set_index("metric")
        assert of_pair["ci_low"]["auc"] > 0 > of_pair["ci_high"]["log_loss"]
        assert f"better than {baseline}" in page
    assert any("does better than empirical shaking" in line for line in demo[1].summary)


@pytest.mark.parametrize("table", ["buildings.csv", "forecast/buildings.csv"])
def test_its_runs_outlast_the_shaking_of_nearly_every_building(demo, table):
    flags = pd.read_csv(demo[0] / table)["flags"].fillna("")
    assert flags.str.contains(CUT_OFF).mean() < 0.01


def test_it_ends_with_a_forecast_for_every_building(demo):
    out, outcome = demo
    assert any("of 3,060 synthetic buildings would reach" in line for line in outcome.summary)
    total = pd.read_csv(out / "forecast/or_worse.csv").query("district == 'all'")
    assert ((total["low"] < total["expected"]) & (total["expected"] < total["high"])).all()


def test_it_says_synthetic_and_claims_nothing_about_the_real_place(demo):
    out, outcome = demo
    page = outcome.report.read_text(encoding="utf-8")
    assert "Aquila" not in page
    assert page.count("<figcaption>") == page.count("Synthetic data.") > 15
    unmarked = [
        path.relative_to(out).as_posix()
        for path in out.rglob("*.csv")
        if "synthetic" not in (str(path.relative_to(out)) + path.read_text("utf-8")).lower()
    ]
    assert unmarked == []


def test_a_second_demo_redoes_nothing_and_names_the_real_study(demo, cli):
    result = cli("demo", "--out", demo[0])
    assert (result.code, "running" in result.err) == (0, False)
    assert all(text in result.out for text in ("synthetic", "report.html", "simlink fetch"))
