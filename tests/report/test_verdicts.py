"""The verdicts, on synthetic results whose faults are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from simlink import gmm
from simlink.report.fit.misfits import find_misfits
from simlink.report.fit.residuals import fit_of
from simlink.report.fit.tables import ratios_table, waveforms_table
from simlink.report.summary import verdicts_of
from tests.report.results import PERIODS_S, Results

DISTANCES_KM = [2, 5, 8, 12, 20, 25, 40, 50, 70]


def verdict(results, words):
    contents = results.contents()
    fit = fit_of(contents)
    verdicts = verdicts_of(contents, fit, find_misfits(fit) if fit else [])
    (found,) = [each for each in verdicts if words in each.question]
    return found


@pytest.mark.parametrize(
    ("simulated", "model", "stations", "start", "tone"),
    [
        (1.0, 2.0, 9, "Yes. The simulation is closer", "good"),
        (2.0, 1.0, 9, "No. ITA18 is closer", "poor"),
        (1.0, 2.0, 1, "Perhaps.", "mixed"),
        (2.0, 1.0, 1, "It seems not.", "mixed"),
        (2.0, 0.5, 9, "No. It is about as close", "mixed"),
    ],
)
def test_against_the_regional_model(results, simulated, model, stations, start, tone):
    results.add_records(DISTANCES_KM[:stations], lambda *_: simulated, model=model, scatter=0.02)
    found = verdict(results, "regional model")
    assert (found.answer[: len(start)], found.tone) == (start, tone)


def test_the_interval_is_students_and_neighbours_count_once(results, tmp_path, domain):
    results.add_records(DISTANCES_KM)
    values = pd.Series(results.random.normal(size=9), [f"S{n}" for n in range(9)])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert fit_of(results.contents()).margin(values) == pytest.approx((high - low) / 2)

    arrays = Results(tmp_path / "arrays", domain)
    east_m = np.repeat([0, 10_000, 20_000], 3) + np.tile([0, 500, 1000], 3)
    arrays.add_records(DISTANCES_KM, places=arrays.at(east_m, np.zeros(9)))
    low, high = stats.ttest_1samp(values.to_numpy().reshape(3, 3).mean(1), 0).confidence_interval()
    assert fit_of(arrays.contents()).margin(values) == pytest.approx((high - low) / 2)


def test_a_vertical_spectrum_three_times_too_high_is_the_headline(results):
    results.add_records(DISTANCES_KM, lambda part, T, _: 3 if part == "Z" and 1 <= T <= 2 else 1)
    found = verdict(results, "Where")
    assert found.answer == "Vertical motion is 3.0 times too high in PSA at 1–2 s."
    assert found.points[0] == "That is the mean over 9 stations."
    assert found.tone == "poor"


def test_the_verdict_names_the_worst_period_and_leaves_one_stations_misfits_to_the_list(results):
    def ratio(part, period_s, distance_km):
        if part == "Z":
            return 0.55 if distance_km > 30 else 1
        return 4 if period_s == 1 else 2 if period_s > 1 or period_s == 0.1 else 1

    results.add_records([2, 5, 8, 12, 20, 25, 40], ratio)
    found = verdict(results, "Where")
    assert found.answer == "Horizontal motion is up to 4.0 times too high in PSA at 1–10 s."
    assert found.points[:2] == [
        "It is off in PSA at 0.1 and 1–10 s, most at 1 s (7 stations).",
        "Listed under Amplitudes: 1 lesser or less certain misfit.",
    ]


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        (lambda part, T, km: {"E": 2, "N": 0.5, "Z": 1}[part], ["East motion is", "North motion"]),
        (lambda part, T, km: 2 if km < 10 else 0.5 if km > 30 else 1, ["within 10", "30–100 km"]),
        (lambda part, T, km: 2 if T < 1.7 else 0.5, ["2.0 times too high", "2.0 times too low"]),
    ],
    ids=["components", "distances", "periods"],
)
def test_errors_that_cancel_on_average_are_both_found(results, ratio, expected):
    results.add_records(DISTANCES_KM, ratio)
    found = verdict(results, "Where")
    assert all(words in " ".join([found.answer, *found.points]) for words in expected)
    assert "2.0 times" in found.answer


@pytest.mark.slow
@settings(max_examples=12)
@given(
    part=st.sampled_from("ENZ"),
    period_s=st.sampled_from(list(PERIODS_S)),
    nearest_km=st.sampled_from([2, 20, 50]),
    factor=st.sampled_from([1.6, 1 / 1.6, 4, 1 / 4]),
)
def test_no_misfit_hides(tmp_path_factory, domain, part, period_s, nearest_km, factor):
    results = Results(tmp_path_factory.mktemp("planted"), domain)
    planted = (part, period_s, nearest_km)
    results.add_records([2, 20, 50], lambda *where: factor if where == planted else 1)
    lns = [misfit.ln for misfit in find_misfits(fit_of(results.contents()))]
    assert max(lns, key=abs) == pytest.approx(np.log(factor), abs=1e-6)


def test_one_bad_station_is_named_though_the_mean_is_right(results):
    results.add_records(np.linspace(1, 9, 9), lambda part, T, km: 5 if km == 3 else 1)
    found = verdict(results, "Where")
    assert found.answer.startswith("Nowhere by much") and found.tone == "mixed"
    assert "S2 (3 km)" in found.points[0] and "5.0 times too high" in found.points[0]


def test_a_clipped_record_is_named_and_moves_no_mean(results):
    results.add_records(
        [1, 2, 3], lambda part, T, km: 9 if part == "Z" and km == 2 else 1, flags={"S1": "clipped"}
    )
    found = verdict(results, "Where")
    assert found.answer.startswith("Nowhere by much")
    assert found.points == ["Clipped or on a structure, and so in no mean: S1."]
    assert "at 2 stations" in verdict(results, "waveforms").answer


def test_a_perfect_fit_is_good_and_peaks_alone_leave_the_vertical_open(results, tmp_path, domain):
    results.add_records(DISTANCES_KM)
    assert (verdict(results, "Where").tone, verdict(results, "Where").points) == ("good", [])
    peaks = Results(tmp_path / "peaks", domain)
    peaks.add_records(DISTANCES_KM, lambda part, T, km: 0.5 if T == 1 else 1, peaks_only=True)
    found = verdict(peaks, "Where")
    assert "2.0 times too low in PSA at 1 s" in found.answer
    assert found.points[-1].startswith("Vertical motion is not tested")
    table = ratios_table(fit_of(peaks.contents()), ("horizontal",))
    assert list(table.columns[3:]) == ["PGA", "PGV", "PSA 1 s"]  # one period is no span


def test_the_table_of_ratios_shades_what_is_off(results):
    results.add_records(DISTANCES_KM, lambda part, T, km: 2.5 if part == "Z" and km > 30 else 1)
    table = ratios_table(fit_of(results.contents()), ("horizontal", "vertical"))
    cells = table.set_index(["Component", "Distance"])["1–3 s"]
    assert (cells["Vertical", "30–100 km"].text, cells["Vertical", "30–100 km"].style) == (
        "2.50",
        "high2",
    )
    assert (cells["Vertical", "all"].text, cells["Vertical", "all"].style) == ("1.36", "")


def test_stations_come_by_distance_and_lags_at_the_limit_are_marked(results):
    results.add_records([30, 2, 11], lags_s=[-1, 0.4, 0.99], ncc=0.5)
    contents = results.contents()
    table = waveforms_table(fit_of(contents), contents)
    assert list(table["Station"]) == ["S1", "S2", "S0"]
    assert [cell.text for cell in table["Lag (s)"]] == ["+0.40", "+0.99 (limit)", "-1.00 (limit)"]
    found = verdict(results, "waveforms")
    assert found.answer.startswith("Partly") and "limit of 1 s at S2 and S0" in found.points[-1]


def test_without_records_it_says_unchecked_and_sets_the_model_beside(results):
    results.add_shaking()
    pga_g = np.exp(gmm.get_model("ita18").predict(["pga_g"], 5, 5, 600).ln_median.item())
    found = verdict(results, "trusted")
    assert "unchecked" in found.answer
    assert f"PGA is {0.1 / pga_g:.2f} times" in found.points[0] and "ITA18" in found.points[0]
    assert verdict(results, "How strong").answer.startswith("PGA reaches 0.45 g and PGV 45 cm/s")


@pytest.mark.parametrize(
    ("auc", "margin", "words"),
    [(0.85, 0.03, "buildings well"), (0.62, 0.03, "poorly"), (0.85, 0.4, "no better than guess")],
)
def test_the_damage_model_is_judged_with_its_interval(results, auc, margin, words):
    results.add_auc("prediction/folds.csv", auc, margin)
    assert words in verdict(results, "damage").answer


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ([0.05, 0.05], "does better than empirical shaking."),
        ([0.05, 0.01], "for some grades, but not clearly for all"),
        ([-0.05, -0.05], "does worse than"),
        ([0.05, -0.05], "loses for others"),
        ([0.01, -0.01], "no clear edge"),
    ],
)
def test_no_one_grouping_of_grades_speaks_for_simulated_shaking(results, gains, words):
    results.add_auc("prediction/folds.csv", 0.8, 0.02)
    rows = pd.DataFrame(
        {"classes": classes, "metric": metric, "mean": sign * gain}
        for classes, gain in zip(["DS1", "DS3"], gains, strict=True)
        for metric, sign in [("auc", 1), ("log_loss", -1)]
    )
    rows = rows.assign(ci_low=rows["mean"] - 0.02, ci_high=rows["mean"] + 0.02)
    pair = {"features": "simulated shaking", "baseline": "empirical shaking"}
    results.write("damage/differences.csv", rows.assign(**pair))
    assert words in verdict(results, "damage").answer


def test_a_verdict_that_rests_on_log_loss_shows_it(results):
    results.add_auc("prediction/folds.csv", 0.8, 0.02)
    pair = {"classes": "DS3", "features": "simulated shaking", "baseline": "empirical shaking"}
    gains = {"metric": ["auc", "log_loss"], "mean": [0.01, -0.05]}
    intervals = {"ci_low": [-0.01, -0.07], "ci_high": [0.03, -0.03]}
    results.write("damage/differences.csv", gains | intervals | pair)
    said = verdict(results, "damage").points[1]
    assert "better than" in said and "(log loss) -0.050 (-0.070 to -0.030)" in said
