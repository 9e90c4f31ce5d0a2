"""python -m compat_lit.recommend run=RUN outfit=[ID,photo.jpg] category=Footwear"""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from compat_lit.jobs import refuse_unused
from data_prep.runtime.cli import run_command
from data_prep.runtime.errors import InputError
from data_prep.runtime.memory import make_room_for

if TYPE_CHECKING:
    import pandas as pd

FILTERS = ("where", "match", "allow", "block")
ASKING = ("outfit", "format")
USES = {
    "complete": (*ASKING, "category", "top", "context", *FILTERS),
    "rank": (*ASKING, "candidates", "top", "context"),
    "score": (*ASKING, "context"),
    "explain": (*ASKING, "top", "context", *FILTERS),
    "looks": (*ASKING, "top", "context", *FILTERS),
    "support": (*ASKING, "candidates", "top"),
    "embeddings": ("export", "overwrite"),
    "export": ("export", "overwrite", "category", "top", *FILTERS),
}


def main(
    run: Path,
    outfit: list[str] | None,
    action: Literal["complete", "rank", "score", "explain", "looks", "support", "embeddings"],
    category: str | None,
    top: PositiveInt | None,
    candidates: list[str],
    where: list[str],
    match: list[str],
    allow: list[str] | None,
    block: list[str],
    context: bool,
    format: Literal["table", "json"],
    export: Path | None,
    overwrite: bool,
    accelerator: str,
) -> None:
    if export and action != "embeddings":
        refuse_unused("export", ["run", "accelerator", *USES["export"]])
    else:
        refuse_unused(f"action={action}", ["run", "accelerator", "action", *USES[action]])
    if action == "embeddings" and not export:
        raise InputError("action=embeddings needs export=FILE, which ends in .csv or .parquet.")
    if outfit is None and export is None:
        raise InputError("Give outfit=[ID,photo.jpg], or export=FILE for every item's suggestions.")
    if action in ("rank", "support") and not candidates:
        raise InputError(f"action={action} needs candidates=[ID,...].")

    import pandas as pd

    from compat_lit.advice.export import write_embeddings
    from compat_lit.stylist import Stylist
    from data_prep.tables import conditions_of

    options: dict[str, Any] = {"match": match, "allow": allow, "block": block}
    options["where"] = conditions_of("where", where)
    stylist, outfit = Stylist.load(run, accelerator), outfit or []
    make_room_for(len(stylist.catalog))
    if export:
        if action == "embeddings":
            write_embeddings(stylist.embeddings(), export, overwrite)
        else:
            stylist.export(export, top or 10, category, overwrite=overwrite, **options)
        print(f"Wrote {export}")
        return
    options["context"] = context
    match action:
        case "complete":
            tables = {"suggestions": stylist.complete(outfit, category, top or 10, **options)}
        case "rank":
            tables = {"ranking": stylist.rank(outfit, candidates, context)[:top]}
        case "score":
            tables = {"outfit": pd.DataFrame({"score": stylist.score([outfit], context)})}
        case "looks":
            tables = {"looks": stylist.looks(outfit, top or 3, **options)}
        case "support":
            tables = {item: stylist.support(outfit, item, top or 5) for item in candidates}
        case "explain":
            why = stylist.explain(outfit, top or 5, **options)
            verdict = pd.DataFrame({"score": [why.score], "weakest": [why.weakest]})
            tables = {
                "outfit": verdict,
                "items": why.items,
                "pairs": why.pairs,
                "replacements": why.replacements,
            }
    _show(tables, stylist.catalog.items.set_index("item_id")["category"], format)
    if not stylist.is_trained:
        print(stylist.basis, file=sys.stderr)


def _show(tables: dict[str, "pd.DataFrame"], categories: "pd.Series", format: str) -> None:
    for table in tables.values():
        if "item_id" in table and "category" not in table:
            table["category"] = table["item_id"].map(categories).fillna("")
    if format == "json":
        records = {name: table.replace(math.nan, None).to_dict("records") for name, table in tables.items()}
        print(json.dumps(records if len(records) > 1 else records.popitem()[1], indent=1))
        return
    for name, table in tables.items():
        if len(tables) > 1:
            print(f"\n{name}")
        shown = (
            table.assign(items=table["items"].str.join("  ")) if "items" in table and len(table) else table
        )
        print(
            shown.to_string(index=False, float_format="{:.3f}".format, na_rep="unknown")
            if len(table)
            else "Nothing found."
        )


if __name__ == "__main__":
    lists = ["outfit", "candidates", "where", "match", "allow", "block"]
    run_command("recommend", main, paths=["export"], texts=["category"], lists=lists)
