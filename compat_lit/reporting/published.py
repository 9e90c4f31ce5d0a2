"""The figures of Cucurull et al. (2019), Tables 1 to 4."""

from collections.abc import Mapping

import pandas as pd

Table = Mapping[tuple[str, str], tuple[float | None, ...]]
FITB, COMPAT, LINK = ("fitb", "accuracy"), ("compat", "auc"), ("link", "accuracy")

# Method and k: FITB % original and resampled, then AUC original and resampled.
TABLE_1: Table = {
    ("Siamese network", "all"): (54.2, 54.4, 0.85, 0.85),
    ("Bi-LSTM", "all"): (68.6, 64.9, 0.90, 0.94),
    ("TA-CSN", "all"): (86.1, 65.0, 0.98, 0.93),
    ("paper", "0"): (62.2, 47.0, 0.86, 0.76),
    ("paper", "3"): (95.9, 90.9, 0.99, 0.98),
    ("paper", "15"): (96.9, 92.7, 0.99, 0.99),
}
TABLE_1_SUBSET: Table = {
    ("paper", "0"): (59.5, 45.3, 0.69, 0.64),
    ("paper", "3"): (79.1, 69.4, 0.92, 0.90),
    ("paper", "15"): (88.2, 82.1, 0.93, 0.92),
}
TABLE_2: Table = {
    ("Siamese network", "all"): (56.3, 0.69),
    ("paper", "0"): (51.9, 0.72),
    ("paper", "3"): (65.0, 0.84),
    ("paper", "15"): (76.1, 0.90),
    ("paper", "30"): (77.1, 0.91),
}
# Trained on men and tested on men, then men to women, women to men, and women to women.
TABLES_3_AND_4: dict[str, Table] = {
    "also_bought": {
        ("McAuley et al.", "all"): (93.3, None, None, 91.2),
        ("paper_no_context", "0"): (95.0, 58.3, 66.5, 93.2),
        ("paper", "0"): (57.9, 52.9, 55.9, 53.8),
        ("paper", "3"): (92.6, 79.8, 86.5, 92.9),
        ("paper", "10"): (97.1, 86.0, 90.9, 95.8),
    },
    "bought_together": {
        ("McAuley et al.", "all"): (95.1, None, None, 94.3),
        ("paper_no_context", "0"): (90.7, 62.5, 73.2, 91.5),
        ("paper", "0"): (79.5, 61.8, 68.5, 71.7),
        ("paper", "3"): (None, 73.9, 79.7, 94.5),
        ("paper, Table 3", "3"): (94.5, None, None, None),
        ("paper, Table 4b", "3"): (82.7, None, None, None),
        ("paper", "10"): (94.0, 74.3, 83.2, 94.8),
    },
}
TABLES_DIFFER = "For men, bought together, k=3, the paper gives 94.5 in Table 3 and 82.7 in Table 4b."


def published() -> pd.DataFrame:
    """In the layout of details.csv."""

    def outfit_columns(dataset: str, *variants: str) -> list[tuple[str, ...]]:
        return [(dataset, dataset, variant, *measure) for measure in (FITB, COMPAT) for variant in variants]

    def link_columns(relation: str) -> list[tuple[str, ...]]:
        subsets = [f"amazon_{department}_{relation}" for department in ("men", "women")]
        return [(source, target, "original", *LINK) for source in subsets for target in subsets]

    tables = [
        (TABLE_1, outfit_columns("polyvore", "original", "resampled")),
        (TABLE_1_SUBSET, outfit_columns("polyvore", "subset", "resampled_subset")),
        (TABLE_2, outfit_columns("fashiongen", "original")),
        *((table, link_columns(relation)) for relation, table in TABLES_3_AND_4.items()),
    ]
    rows = [
        (f"{method} (published)", k, *column, value if column[-1] == "auc" else value / 100)
        for table, columns in tables
        for (method, k), values in table.items()
        for column, value in zip(columns, values, strict=True)
        if value is not None
    ]
    names = ["contender", "k", "trained_on", "dataset", "variant", "task", "metric", "value"]
    return pd.DataFrame(rows, columns=names).assign(
        protocol="paper", slice="all", origin="real", split="test", detail=""
    )
