"""Three verdicts on a simulation: beside the regional model, where it is off, and its waveforms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from simlink.report.fit.misfits import OFF_FACTOR, Misfit, worst_station
from simlink.report.fit.residuals import COMPONENTS, VERTICAL, Fit
from simlink.report.words import (
    Tone,
    Verdict,
    counted,
    listed,
    measure_name,
    rounded,
    times_off,
)

SAME_ERROR_LN = 0.03  # RMS errors that differ by less are as good as equal
FAR_OFF_LN = float(np.log(2))
GOOD_NCC, POOR_NCC = 0.7, 0.4
MAX_NAMED_STATIONS = 6


@dataclass(frozen=True)
class Contest:
    """The simulation's errors beside the regional model's, on the same stations and measures.

    Attributes
    ----------
    simulated, model, best : float
        The RMS of ln(estimated / recorded).
    stations : int
    clear : bool
        Whether the 95% interval of the paired difference of squared errors leaves out zero.
    """

    simulated: float
    model: float
    best: float
    stations: int
    clear: bool

    @property
    def gain(self) -> int:
        """1 if the simulation is closer to the records, -1 if the model is, and 0 for a tie."""
        difference = self.model - self.simulated
        return 0 if abs(difference) < SAME_ERROR_LN else int(np.sign(difference))


def contest(fit: Fit, measures: list[str]) -> Contest | None:
    """Compare the errors of a ``fit`` over some ``measures``; None if the model gives none."""
    if fit.model is None:
        return None
    simulated, model, best = (
        pd.DataFrame({measure: fit.ln_ratio(estimate, measure) ** 2 for measure in measures})
        for estimate in ("simulated", fit.model.name, "best")
    )
    shared = simulated.notna() & model.notna()
    gains = (model - simulated).mean(axis=1).dropna()
    if gains.empty:
        return None
    rms = [float(np.sqrt(np.nanmean(errors[shared]))) for errors in (simulated, model, best)]
    clear = abs(gains.mean()) > fit.margin(gains) and gains.mean() * (rms[1] - rms[0]) > 0
    return Contest(rms[0], rms[1], rms[2], len(gains), clear)


def model_verdict(fit: Fit) -> Verdict:
    """Say whether the simulation of a ``fit`` is closer to the records than the regional model."""
    question = "Is the simulation better than the regional model?"
    result = contest(fit, fit.measures)
    if fit.model is None or result is None:
        answer = "Not tested: no station has both a usable peak and a value from the model."
        return Verdict(question, answer, "neutral", "records")
    model, stations = fit.model.title, counted(result.stations, "station")
    closer = "The simulation is closer" if result.gain > 0 else f"{model} is closer"
    than = model if result.gain > 0 else "the simulation"
    tone: Tone = "mixed"
    if result.gain == 0:
        answer = f"No. It is about as close to the records as {model}."
    elif result.clear:
        answer = f"{'Yes' if result.gain > 0 else 'No'}. {closer} to the records than {than}."
        tone = "good" if result.gain > 0 else "poor"
    else:
        answer = (
            f"{'Perhaps' if result.gain > 0 else 'It seems not'}. {closer} to the records than "
            f"{than}, but with {stations} that could be chance."
        )
    points = [
        f"At {stations}, horizontal peaks and spectra are typically off by a factor of "
        f"{np.exp(result.simulated):.2f} in the simulation and {np.exp(result.model):.2f} in "
        f"{model} (RMS in ln: {result.simulated:.2f} and {result.model:.2f}).",
        *_by_measure(fit),
        f"The best estimate, which joins both with other stations' records, is off by a factor of "
        f"{np.exp(result.best):.2f}.",
        f"{model} ({fit.model.reference}) is a formula fitted to the records of past earthquakes.",
    ]
    return Verdict(question, answer, tone, "records", points)


def _by_measure(fit: Fit) -> Iterator[str]:
    """Name the measures on each side, if the simulation is closer for some and not for others."""
    results = {measure_name(measure): contest(fit, [measure]) for measure in fit.measures}
    closer = [name for name, result in results.items() if result and result.gain > 0]
    further = [name for name, result in results.items() if result and result.gain < 0]
    if closer and further:
        yield f"It is closer for {listed(closer)}, and further for {listed(further)}."


def misfit_verdict(fit: Fit, misfits: list[Misfit]) -> Verdict:
    """Say where the simulation of a ``fit`` is off, given all its ``misfits``, in order."""
    question = "Where is it off?"
    if fit.residuals.empty:
        return Verdict(question, "Not tested: no amplitude can be compared.", "neutral", "records")
    shown = _leading(misfits)
    points = [str(misfit) for misfit in shown[1:]]
    if more := len(misfits) - len(shown):
        points.append(f"Listed under Amplitudes: {counted(more, 'lesser or less certain misfit')}.")
    station, component, band, ln = worst_station(fit)
    if abs(ln) > FAR_OFF_LN:
        distance_km = fit.stations["rjb_km"][station]
        place = f" ({distance_km:.0f} km)" if np.isfinite(distance_km) else ""
        points.append(
            f"The worst station is {station}{place}: {component}, {band}, {times_off(ln)}."
        )
    points += _untested(fit)
    if not misfits:
        answer = (
            "Nowhere by much on average: no component, period or range of distance that was tested "
            f"is off by more than a factor of {OFF_FACTOR}."
        )
        return Verdict(question, answer, "mixed" if points else "good", "misfits", points)
    is_poor = any(misfit.clear and abs(misfit.ln) > FAR_OFF_LN for misfit in misfits)
    first = shown[0]
    answer = f"{first.claim} {first.chief}{'' if first.clear else ', but that could be chance'}."
    if first.chief == f"in {first.measures}" and not first.worst:
        points.insert(0, f"That is the mean over {first.support}.")
    else:
        points.insert(0, f"It is off {first.evidence}.")
    return Verdict(question, answer, "poor" if is_poor else "mixed", "misfits", points)


def _leading(misfits: list[Misfit]) -> list[Misfit]:
    """Return the weightiest of all, and of the clear or large ones the first of each kind.

    The kinds are over all stations or not, vertical or not, and too high or too low: one sign
    alone would hide a trend with distance.
    """
    by_kind: dict[tuple[bool, ...], Misfit] = {}
    for misfit in misfits:
        is_large = abs(misfit.ln) > FAR_OFF_LN and (misfit.is_general or misfit.stations > 1)
        if misfit.clear or is_large or misfit is misfits[0]:
            kind = misfit.is_general, misfit.component == VERTICAL, misfit.ln > 0
            by_kind.setdefault(kind, misfit)
    return list(by_kind.values())


def _named(stations: list[str]) -> str:
    is_few = len(stations) <= MAX_NAMED_STATIONS
    return listed(stations) if is_few else counted(len(stations), "station")


def _untested(fit: Fit) -> Iterator[str]:
    if fit.left_out:
        yield f"Clipped or on a structure, and so in no mean: {_named(fit.left_out)}."
    if VERTICAL not in set(fit.residuals["component"]):
        yield "Vertical motion is not tested: the stations give horizontal values alone."
    elif fit.band_scores.empty:
        shortest_s = rounded(fit.spectra["period_s"].min())
        yield f"Spectra are not tested below {shortest_s} s, since no broadband motion was made."


def waveform_verdict(fit: Fit, ranking: pd.DataFrame) -> Verdict:
    """Say how well the seismograms of a ``fit`` match, and what the domains' ``ranking`` shows."""
    scores = fit.scores if fit.pooled(fit.scores).empty else fit.pooled(fit.scores)
    stations = fit.waveforms[fit.waveforms.index.isin(scores["station"])]
    ncc = scores["ncc"].mean()
    grades: list[tuple[float, str, Tone]] = [
        (GOOD_NCC, "Yes", "good"),
        (POOR_NCC, "Partly", "mixed"),
        (-np.inf, "No", "poor"),
    ]
    word, tone = next((word, tone) for least, word, tone in grades if ncc >= least)
    answer = (
        f"{word}. The mean correlation (NCC) is {ncc:.2f} at {counted(len(stations), 'station')}, "
        f"for {scores['quantity'].iloc[0]} up to {rounded(scores['band_high_hz'].max())} Hz."
    )
    by_component = scores.groupby("component")["ncc"].mean().dropna()
    parts = ", ".join(f"{COMPONENTS[str(name)]} {mean:.2f}" for name, mean in by_component.items())
    worst = stations["ncc"].idxmin()
    lowest = f" The lowest station is {worst}, with {stations['ncc'].min():.2f}."
    points = [f"By component: {parts}." + lowest * (len(stations) > 1)]
    if late := [name for name in fit.stations.index if stations["at_limit"].get(name)]:
        points.append(
            f"The lag is at its limit of {scores['max_lag_s'].iloc[0]:g} s at {_named(late)}, so "
            "the timing there is probably off by more."
        )
    points += _domains(ranking)
    return Verdict("Do the waveforms match?", answer, tone, "waveforms", points)


def _domains(ranking: pd.DataFrame) -> Iterator[str]:
    if len(ranking) < 2:
        return
    scores = ", ".join(f"{row['model']} {row['ncc']:.2f}" for row in ranking.to_dict("records"))
    worse = list(ranking["model"][ranking["verdict"].str.startswith("worse")])
    if worse:
        yield f"By domain: {scores}. Clearly behind the first: {listed(worse)}."
    else:
        yield f"By domain: {scores}. These stations cannot tell the domains apart."
