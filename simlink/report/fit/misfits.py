"""The search for where a simulation is off: by component, distance and period."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from simlink.report.fit.residuals import COMPONENTS, HORIZONTAL, SPECTRUM, VERTICAL, Fit
from simlink.report.words import counted, listed, rounded, times_off

OFF_FACTOR = 1.5  # a mean ratio beyond it, either way, is a misfit
OFF_LN = float(np.log(OFF_FACTOR))
NARROW_GAP = 2.0  # a ratio of periods; spectra are jagged, and a list of every tooth would be noise
ONE_HORIZONTAL = 0.75  # its weight, so that it leads only where the other is unlike it
EVERYWHERE = "at all distances"
ORDINATE = ["measure", "period_s"]


@dataclass(frozen=True)
class Misfit:
    """Where the mean ratio of one component, over some stations, is off in one direction.

    Attributes
    ----------
    component : str
    distances : str
        The stations' range, in words.
    measures : str
        The peaks and the spans of periods that are off, in words.
    chief : str
        The one among them that is off most.
    ln : float
        The mean of ln(simulated / recorded) at the worst peak or period.
    worst : str
        That peak or period, in words; empty if all are as bad.
    stations : int
        The number behind that mean.
    fewest : int
        The least number behind any of them, since records differ in their band.
    clear : bool
        Whether the 95% interval of their mean over those measures leaves out a ratio of 1.
    """

    component: str
    distances: str
    measures: str
    chief: str
    ln: float
    worst: str
    stations: int
    fewest: int
    clear: bool

    @property
    def is_general(self) -> bool:
        """Whether it holds for all stations, and is of no single horizontal."""
        return self.distances == EVERYWHERE and self.component in (HORIZONTAL, VERTICAL)

    @property
    def weight(self) -> float:
        """Its claim to be told first: by its size, and by the number of stations that show it."""
        share = 1 if self.component in (HORIZONTAL, VERTICAL) else ONE_HORIZONTAL
        return share * abs(self.ln) * self.stations**0.5

    @property
    def claim(self) -> str:
        """Which motion is off, and by how much."""
        place = "" if self.distances == EVERYWHERE else f" {self.distances}"
        bound = "up to " if self.worst else ""
        return f"{self.component.capitalize()} motion{place} is {bound}{times_off(self.ln)}"

    @property
    def support(self) -> str:
        """How many stations show it."""
        fewer = f"{self.fewest} to " if self.fewest < self.stations else ""
        return f"{fewer}{counted(self.stations, 'station')}"

    @property
    def evidence(self) -> str:
        """In which measures, and at how many stations."""
        most = f", most {self.worst}" if self.worst else ""
        doubt = "" if self.clear else "; could be chance"
        return f"in {self.measures}{most} ({self.support}{doubt})"

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}."


def subsets(fit: Fit) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each component and range of distance of a ``fit``, with its residuals."""
    for component in COMPONENTS.values():
        rows = fit.residuals[fit.residuals["component"] == component]
        if rows.empty:
            continue
        yield component, EVERYWHERE, rows
        if rows["range"].nunique() > 1:
            for distances, in_range in rows.groupby("range", observed=True):
                yield component, str(distances), in_range


def find_misfits(fit: Fit) -> list[Misfit]:
    """Return every misfit of a ``fit``, first those that are large and at many stations.

    Each period is looked at by itself, so that errors of opposite sign cannot cancel. A range of
    distance, or one horizontal, is left out only where a wider subset already says as much.
    """
    means: dict[tuple[str, str], pd.Series] = {}
    misfits = []
    for component, distances, rows in subsets(fit):
        mean = rows.groupby(ORDINATE)["ln"].mean()
        whole = VERTICAL if component == VERTICAL else HORIZONTAL
        wider = {(component, EVERYWHERE), (whole, distances), (whole, EVERYWHERE)} & means.keys()
        means[component, distances] = mean
        for sign in (1, -1):
            off = sign * mean > OFF_LN
            news = off.copy()
            for key in wider:
                said = sign * means[key].reindex(mean.index)
                news &= ~((said > OFF_LN) & (sign * mean - said < OFF_LN))
            if news.any():
                misfits.append(_describe(fit, component, distances, rows, mean.where(off)))
    return sorted(misfits, key=lambda misfit: -misfit.weight)


def _describe(
    fit: Fit, component: str, distances: str, rows: pd.DataFrame, off_ln: pd.Series
) -> Misfit:
    """Sum up a subset's ``rows``, given their mean at each ordinate where it is off."""
    rows = rows.merge(off_ln.dropna().reset_index()[ORDINATE])
    stations = rows.groupby(ORDINATE).size()
    overall = rows.groupby("station")["ln"].mean()
    worst = cast(tuple[str, float], off_ln.abs().idxmax())
    measure, period_s = worst
    peaks, spans_s = _spans(off_ln.notna())
    at_worst = chief = f"in {measure}"
    if measure == SPECTRUM:
        at_worst = f"at {rounded(period_s)} s"
        chief = f"in {_spectrum([span for span in spans_s if span[0] <= period_s <= span[1]])}"
    is_even = times_off(off_ln.min()) == times_off(off_ln.max())
    return Misfit(
        component,
        distances,
        listed([*peaks, _spectrum(spans_s)] if spans_s else peaks),
        chief,
        float(off_ln[worst]),
        "" if is_even else at_worst,
        int(stations[worst]),
        int(stations.min()),
        abs(overall.mean()) > fit.margin(overall),
    )


def _spans(off: pd.Series) -> tuple[list[str], list[tuple[float, float]]]:
    """Return the peaks that are off, and the ends of each run of such periods, over narrow gaps."""
    table = off.rename("off").reset_index()
    peaks = table[table["measure"] != SPECTRUM]
    spectrum = table[table["measure"] == SPECTRUM]
    off_s = spectrum["period_s"][spectrum["off"]]
    skips = off_s.index.to_series().diff() > 1
    runs = (skips & (off_s / off_s.shift() > NARROW_GAP)).cumsum()
    spans_s = [(periods_s.min(), periods_s.max()) for _, periods_s in off_s.groupby(runs)]
    return list(peaks["measure"][peaks["off"]]), spans_s


def _spectrum(spans_s: list[tuple[float, float]]) -> str:
    return f"PSA at {listed('–'.join(dict.fromkeys(map(rounded, ends))) for ends in spans_s)} s"


def worst_station(fit: Fit) -> tuple[str, str, str, float]:
    """Return the station, component and band that a ``fit`` misses most, and its mean ln ratio."""
    means = fit.residuals.groupby(["station", "component", "band"])["ln"].mean().reset_index()
    station, component, band, ln = means.iloc[int(means["ln"].abs().argmax())]
    return station, component, band, ln
