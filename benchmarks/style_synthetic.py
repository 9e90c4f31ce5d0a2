"""StyleMetric's defaults on synthetic problems of many sizes, beside the Euclidean distance.

python benchmarks/style_synthetic.py [ITEMS,FEATURES,ANSWERS ...]
"""

import sys
import time

import numpy as np
from scipy.special import expit

from compat_lit import StyleMetric
from compat_lit.style.metric.votes import Votes

SIZES = ["100,30,200", "300,4096,200", "300,512,5000", "1000,30,100000", "2000,4096,100000"]


def problems(items, width, rng):
    """Features that share 24 causes, as a network's do, and four kinds of true style."""
    causes = rng.normal(size=(items, 24))
    features = causes @ rng.normal(size=(24, width)) / 5 + rng.normal(size=(items, width)) / 2
    yield "Euclidean", features, features / features.std(axis=0)
    yield "4 causes", features, causes[:, :4]
    yield "bent", features, np.hstack([np.abs(causes[:, :2]), np.tanh(2 * causes[:, 2:4])])
    independent = rng.normal(size=(items, width))
    yield "5 features", independent, independent[:, :5]


def answers(style, count, rng, careful=False):
    """Triplets as a simulated rater orders them, who agrees with `style` about 85% of the time."""
    rows = rng.integers(len(style), size=(2 * count, 3))
    rows = rows[(np.diff(np.sort(rows), axis=1) > 0).all(axis=1)][:count]
    margins = Votes.each(rows, len(style)).margins(style)
    agrees = margins > 0 if careful else rng.random(count) < expit(3 * margins / margins.std())
    return np.where(agrees[:, None], rows, rows[:, [0, 2, 1]])


def main(sizes):
    print("| Items | Features | Answers | True style | Euclidean % | Learned % | Chosen | Seconds |")
    print("|---|---|---|---|---|---|---|---|")
    for size in sizes:
        items, width, count = map(int, size.split(","))
        rng = np.random.default_rng(0)
        for name, features, style in problems(items, width, rng):
            training, test = answers(style, count, rng), answers(style, 5000, rng, careful=True)
            start = time.perf_counter()
            metric = StyleMetric().fit(features, training)
            seconds = time.perf_counter() - start
            rows = Votes.each(test, items)
            plain = rows.credit(rows.margins(features / features.std(axis=0))).mean()
            chosen = metric.form_ + (", landmarks" if len(metric.landmarks_) else "")
            print(
                f"| {items:,} | {width:,} | {count:,} | {name} | {100 * plain:.1f} | "
                f"{100 * metric.score(features, test):.1f} | {chosen} | {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
