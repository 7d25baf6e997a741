"""The figures for a paper, each table as a list of rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median, stdev
from typing import Any

from segwright.evaluation.scoring import Case
from segwright_inference.measurements.cardiac.function import MYOCARDIUM_G_PER_ML, SIDES
from segwright_shared.metrics.statistics import interval_of_mean, signed_rank_p
from segwright_shared.vocabulary.heart import LEFT_VENTRICLE, MYOCARDIUM
from segwright_shared.vocabulary.names import name_key

MEAN = "mean"
LIMIT_DEVIATIONS = 1.96

Row = dict[str, Any]
Cases = Mapping[str, Case]
Names = Mapping[str, str]


def label_name(key: str, names: Names) -> str:
    return names.get(key, f"label_{key}" if key.isdecimal() else key)


def statistics(cases: Cases, keys: Sequence[str], names: Names) -> list[Row]:
    """Of each metric, for each label and then for the cases' means over their labels."""
    return [
        {"label": label, "metric": metric, "cases": len(values), "mean": fmean(values.values())}
        | _spread([(cases[name].patient, value) for name, value in values.items()])
        | {"median": median(values.values())}
        for label, metric, values in _samples(cases, keys, names)
    ]


def comparison(ours: Cases, theirs: Cases, keys: Sequence[str], names: Names) -> list[Row]:
    """Ours less theirs, on the cases that both have a score for."""
    rows = []
    both = (_samples(cases, keys, names) for cases in (ours, theirs))
    own, other = ({(label, metric): x for label, metric, x in samples} for samples in both)
    for (label, metric), a in own.items():
        b = other.get((label, metric), {})
        if shared := [name for name in a if name in b]:
            differences = [(ours[name].patient, a[name] - b[name]) for name in shared]
            rows.append(
                {"label": label, "metric": metric, "cases": len(shared)}
                | {"mean": fmean(a[x] for x in shared), "other_mean": fmean(b[x] for x in shared)}
                | {"difference": fmean(value for _, value in differences)}
                | _spread(differences)
                | {"p_value": signed_rank_p(differences)}
            )
    return rows


def measurements(cases: Cases, keys: Sequence[str], names: Names) -> list[Row]:
    """Each label's volume in each case, and the function of each heart with several phases."""
    found: list[tuple[str, str, str, float | None, float]] = [
        (f"{label_name(key, names)}_ml", name, case.patient, *case.volumes_ml[key])
        for key in keys
        for name, case in cases.items()
        if key in case.volumes_ml
    ]
    beats = defaultdict(list)
    for case in cases.values():
        beats[case.beat].append(case)
    for beat, phases in beats.items():
        ours, true = (_function(phases, names, side) for side in (0, 1))
        found += [(x, beat, phases[0].patient, ours.get(x), true[x]) for x in true]
    columns = "measurement", "case", "patient", "prediction", "reference"
    return [dict(zip(columns, row, strict=True)) for row in found]


def agreement(measured: Sequence[Row]) -> list[Row]:
    """Bland and Altman's: the bias is the mean of prediction less reference.

    `missing` counts the cases in which only the reference gives a value.
    """
    rows = []
    for name in dict.fromkeys(row["measurement"] for row in measured):
        every = [row for row in measured if row["measurement"] == name]
        if not (own := [row for row in every if row["prediction"] is not None]):
            continue
        errors = [(row["patient"], row["prediction"] - row["reference"]) for row in own]
        bias, spread = fmean(error for _, error in errors), _spread(errors)
        reach = None if spread["sd"] is None else LIMIT_DEVIATIONS * spread["sd"]
        rows.append(
            {"measurement": name, "cases": len(own), "missing": len(every) - len(own)}
            | {"reference_mean": fmean(row["reference"] for row in own), "bias": bias}
            | spread
            | {
                "limit_low": None if reach is None else bias - reach,
                "limit_high": None if reach is None else bias + reach,
                "mean_absolute_error": fmean(abs(error) for _, error in errors),
            }
        )
    return rows


def _samples(
    cases: Cases, keys: Sequence[str], names: Names
) -> Iterator[tuple[str, str, dict[str, float]]]:
    """Each label and metric, with its value in the cases that have one."""
    for key in (*keys, None):
        by_metric: dict[str, dict[str, float]] = defaultdict(dict)
        for name, case in cases.items():
            scores = case.scores.get("labels", {}).get(key, {}) if key else case.scores
            for metric, value in scores.items():
                if isinstance(value, int | float):
                    by_metric[metric][name] = value
        for metric, values in by_metric.items():
            yield label_name(key, names) if key else MEAN, metric, values


def _spread(sample: Sequence[tuple[str, float]]) -> Row:
    low, high = interval_of_mean(sample)
    sd = stdev(value for _, value in sample) if len(sample) > 1 else None
    return {"sd": sd, "ci_low": low, "ci_high": high}


def _function(phases: Sequence[Case], names: Names, side: int) -> dict[str, float]:
    """As in the cardiac report, a mask's own left ventricle gives its two ends of the beat."""
    curves_ml = {
        name_key(name): [case.volumes_ml.get(key, (0, 0))[side] for case in phases]
        for key, name in names.items()
    }
    left = curves_ml.get(LEFT_VENTRICLE, [0])
    if len(phases) < 2 or not any(left):
        return {}
    ed, es, values = left.index(max(left)), left.index(min(left)), {}
    for prefix, structure in SIDES.items():
        if (curve := curves_ml.get(structure)) and curve[ed]:
            values[f"{prefix}_edv_ml"], values[f"{prefix}_esv_ml"] = curve[ed], curve[es]
            values[f"{prefix}_ef_percent"] = 100 * (1 - curve[es] / curve[ed])
    if (curve := curves_ml.get(MYOCARDIUM)) and curve[ed]:
        values["lv_mass_g"] = curve[ed] * MYOCARDIUM_G_PER_ML
    return values
