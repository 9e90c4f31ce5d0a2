"""What the results of one data set and protocol come to, in plain words."""

import pandas as pd

from compat_lit.reporting.tables import FEWEST_OUTFITS, context_size, figure, measure_name

WIDEST_TELLING = 0.06  # a 95% interval of the lead that is wider could hide a difference that matters
WIDEST_MARGIN = 0.05  # of the model's own figure
FAR_ABOVE_CHANCE = 0.05
TASKS = {
    "fitb": "picks the missing item",
    "link": "tells a real link from a false one",
    "compat": "prefers a real outfit to a shuffled one",
    "retrieval": "has the missing item among its first suggestions",
}
MEASURE = ["task", "variant", "slice", "metric", "k"]


def verdict(rows: pd.DataFrame, groups: str) -> tuple[str, bool]:
    """How the model compares with the best baseline, and whether there was enough data to tell."""
    most_context = max(rows["k"], key=context_size)
    rows = rows[(rows["detail"] == "") & (rows["slice"] == "all") & (rows["k"] == most_context)]
    measures = [part for _, part in rows.groupby(MEASURE, sort=False) if part["low"].notna().all()]
    model, best, chance = _contenders(measures[0])
    text = (
        f"The model, {model['model']}, {TASKS[model['task']]} {model['value']:.1%} of the time, against "
        f"{best['value']:.1%} for the best baseline, {best['model']}, and {chance['value']:.1%} by chance."
    )
    points = f"{100 * abs(round(model['value'], 3) - round(best['value'], 3)):.1f} points"
    basis = f"{model['outfits']:,} {groups}"
    is_clear = best["lead_low"] > 0 or best["lead_high"] < 0
    enough = model["outfits"] >= FEWEST_OUTFITS and (
        is_clear or best["lead_high"] - best["lead_low"] < WIDEST_TELLING
    )
    if not enough:
        return (
            f"{text} The {basis} tested are too few to tell whether that difference is more than noise.",
            False,
        )
    if not is_clear:
        text += f" That difference is within noise, and the {basis} tested would have shown a large one."
    else:
        side = "ahead" if best["lead_low"] > 0 else "behind"
        text += f" It is {side} by {points}, which is beyond noise: the {basis} tested are enough to tell."
    for part in measures[1:]:
        own, other, _ = _contenders(part)
        if (
            other["lead_high"] < 0
            and own["variant"] == "original"
            and own["metric"].startswith(("auc", "recall"))
        ):
            name = measure_name(own["task"], own["metric"]).removesuffix(" %")
            text += f" In {name}, {other['model']} is clearly ahead."
    if (margin := (model["high"] - model["low"]) / 2) > WIDEST_MARGIN:
        return f"{text} The figure itself could be {100 * margin:.0f} points off either way.", False
    return text, True


def shortcut_warning(rows: pd.DataFrame) -> str:
    """Where `blind` is far above chance, or nothing."""
    rows = rows[(rows["detail"] == "") & rows["metric"].str.startswith(("accuracy", "auc", "recall"))]
    rows = rows[rows["slice"].isin(["all", "cold"])]
    blind, chance = (rows[rows["model"] == name].set_index(MEASURE) for name in ("blind", "chance"))
    excess = (blind["value"] - chance["value"]).where(blind["low"] > chance["value"]).fillna(0)
    if excess.max() <= FAR_ABOVE_CHANCE:
        return ""
    task, _, _, metric, _ = worst = excess.idxmax()
    name = measure_name(task, metric).removesuffix(" %")
    gets, guessing = (figure(rows["value"][worst], metric) for rows in (blind, chance))
    return (
        f"Take care with {name}: blind, which knows only which items have no known outfit, gets {gets} where "
        f"chance gets {guessing}. So this figure partly rewards knowing which items are new."
    )


def _contenders(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Of one measure: the model's row, the best baseline's, and that of chance."""
    baselines = rows[1:][rows["model"][1:] != "chance"]
    return rows.iloc[0], baselines.loc[baselines["value"].idxmax()], rows[rows["model"] == "chance"].iloc[0]
