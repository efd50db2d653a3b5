"""What the report says of the simulated shaking itself."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from simlink import gmm
from simlink.motion.scenario import UNKNOWN_SITE
from simlink.motion.trust import CUT_OFF
from simlink.report.contents import Buildings, Contents
from simlink.report.words import MISSING, Verdict, counted, listed, own_flags, rounded
from simlink.simulation.nearness import TOO_NEAR

NEAR_KM = 10
PEAKS = ["pga_g", "pgv_cm_s"]
FLAG_MEANINGS = {
    "linear soil doubtful": "The soil may yield at this strain, which is not simulated.",
    "outside the model": "Nothing is simulated there, so the regional model gives the shaking.",
    "Vs30 assumed": "Nothing is known of the soil, so a usual stiffness is taken.",
    UNKNOWN_SITE: "The ground is the model's own. Soft soil would shake more: add a column vs30.",
    "under-resolved ground": "The mesh is too coarse for the soft ground, at its top frequencies.",
    "spectrum outside the network's range": "No training record was so strong, or so weak.",
    TOO_NEAR: "The fault is within one element, so PGV can be far off.",
    CUT_OFF: "The ground still moves when the simulation ends, so peaks may be too low.",
}


def over_regional_model(shaking: pd.DataFrame) -> dict[str, Any]:
    """Set a table of broadband ``shaking`` beside the regional model.

    Returns
    -------
    dict
        The model's name as ``gmm``, and the medians over the receivers of simulated over expected
        peaks, ``pga_over_gmm`` and ``pgv_over_gmm``. It is empty if no distance is known.
    """
    if "rjb_km" not in shaking or shaking["rjb_km"].isna().all():
        return {}
    nearest = shaking.nsmallest(1, "rjb_km").iloc[0]
    model = gmm.regional_model(nearest["longitude"], nearest["latitude"])
    vs30 = shaking.reindex(columns=["vs30_shaking_m_s"]).iloc[:, 0].fillna(gmm.USUAL_VS30_M_S)
    rake_deg = nearest.get("rake_deg")
    expected = model.predict(PEAKS, nearest["magnitude"], shaking["rjb_km"], vs30, rake_deg)
    pga, pgv = shaking[PEAKS].div(np.exp(expected.ln_median)).median()
    return {"gmm": model.name, "pga_over_gmm": pga, "pgv_over_gmm": pgv}


def shaking_verdict(contents: Contents) -> Verdict:
    """Say how strong the shaking in ``contents`` is, for a study that no record checks."""
    shaking = contents.shaking
    pga_g, pgv_cm_s = shaking[PEAKS].max()
    answer = (
        f"PGA reaches {rounded(pga_g)} g and PGV {rounded(pgv_cm_s)} cm/s at the worst of "
        f"{counted(len(shaking), 'receiver')}."
    )
    pga_g, pgv_cm_s = shaking[PEAKS].median()
    points = [f"At the median receiver they are {rounded(pga_g)} g and {rounded(pgv_cm_s)} cm/s."]
    points += building_sentences(contents)
    return Verdict("How strong is the shaking?", answer, "neutral", "map", points)


def unchecked_verdict(contents: Contents) -> Verdict:
    """Say what is known of a simulation in ``contents`` that has no records to be scored on."""
    points = []
    runs = contents.table("scenario/ruptures.csv")
    if not contents.shaking.empty:
        runs = pd.DataFrame([over_regional_model(contents.shaking)])
    if "gmm" in runs:
        pga, pgv = runs[["pga_over_gmm", "pgv_over_gmm"]].median()
        points.append(
            f"At the median receiver, simulated PGA is {pga:.2f} times and PGV {pgv:.2f} times "
            f"what the regional model, {gmm.MODELS[runs['gmm'].iloc[0]].title}, expects."
        )
    points += broadband_sentences(contents)
    answer = "It is unchecked: no records were compared with this simulation."
    return Verdict("How far can the shaking be trusted?", answer, "mixed", "model", points)


def simulation_sentences(contents: Contents) -> Iterator[str]:
    """Yield which domains in ``contents`` were simulated, and to what frequency."""
    names_by_hz: dict[float, list[str]] = {}
    for name, simulated in contents.simulations.items():
        names_by_hz.setdefault(simulated.max_frequency_hz, []).append(name)
    for hz, names in names_by_hz.items():
        named = f" {listed(names)}" if len(contents.domains) > 1 else ""
        yield f"Simulated{named} up to a resolved frequency of {hz:g} Hz."


def corner_period_s(contents: Contents) -> float | None:
    """Return the period below which the motion in ``contents`` is predicted, if it has any."""
    for table in contents.shaking, contents.table("scenario/ruptures.csv"):
        if "corner_period_s" in table:
            return float(table["corner_period_s"].iloc[0])
    return None


def broadband_sentences(contents: Contents) -> Iterator[str]:
    """Yield what the short periods in ``contents`` rest on."""
    if corner_s := corner_period_s(contents):
        yield (
            f"Below the corner period of {corner_s:.3g} s the motion is predicted from the "
            "simulated band, not simulated."
        )
    if not contents.shaking.empty:
        factor = np.exp(contents.shaking["pga_sigma_ln"].median())
        yield f"PGA at one place is uncertain by a factor of {factor:.1f} (one standard error)."


def building_sentences(contents: Contents) -> Iterator[str]:
    """Yield how many buildings ``contents`` has, and how hard the near ones were shaken."""
    buildings = contents.buildings.added
    if buildings.empty:
        return
    noun = "synthetic building" if contents.synthetic else "building"
    line = f"The domain holds {counted(len(buildings), noun)}."
    near = buildings[buildings["repi_km"] <= NEAR_KM].median(numeric_only=True)
    if np.isfinite(near["pga_pbs_g"]):
        line += (
            f" Within {NEAR_KM} km of the epicentre their median simulated PGA is "
            f"{rounded(near['pga_pbs_g'])} g and PGV {rounded(near['pgv_pbs_cm_s'])} cm/s."
        )
        if "pga_best_g" in near:  # a study may use no model
            line += (
                f" The best estimates are {rounded(near['pga_best_g'])} g and "
                f"{rounded(near['pgv_best_cm_s'])} cm/s."
            )
    yield line


def domains_table(contents: Contents) -> pd.DataFrame:
    """Return the size and resolution of each simulated domain in ``contents``."""
    return pd.DataFrame(
        {
            "Domain": name,
            "Model": contents.domains[name],
            "Elements": MISSING if simulated.elements is None else f"{simulated.elements:,}",
            "Resolved frequency": simulated.resolution,
            "Duration (s)": f"{simulated.duration_s:.0f}",
            "Receivers": f"{simulated.receivers:,}",
        }
        for name, simulated in contents.simulations.items()
    )


def flags_table(buildings: Buildings) -> pd.DataFrame:
    """Return how many of the ``buildings`` carry each flag, and what the less plain ones mean."""
    counts: Counter[str] = Counter()
    for flags, count in buildings.added.reindex(columns=["flags"])["flags"].value_counts().items():
        counts.update(dict.fromkeys(own_flags(flags), count))
    return pd.DataFrame(
        {"Flag": flag, "Buildings": f"{count:,}", "Meaning": FLAG_MEANINGS.get(flag, "")}
        for flag, count in counts.most_common()
    )
