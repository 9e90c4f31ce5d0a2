"""python -m compat_lit.dashboard entity=TEAM"""

from typing import Any

from data_prep.runtime.cli import run_command
from data_prep.runtime.errors import InputError

MEASURES = ["fitb/original/accuracy", "compat/original/auc", "link/original/accuracy"]
AMAZON = [
    f"amazon_{who}_{relation}" for relation in ("also_bought", "bought_together") for who in ("men", "women")
]


def workspace(entity: str, project: str) -> Any:
    """The dashboard, over the keys that `compat_lit.training.tracking` logs."""
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ImportError:
        raise InputError(
            'The dashboard needs an extra. Install it with: pip install ".[dashboard]"'
        ) from None

    def bars(title: str, key: str) -> Any:
        return panels.BarPlot(title=title, metrics=[panels.SummaryMetric(key)])

    heldout = [f"heldout/{measure}" for measure in (*MEASURES, "retrieval/original/recall@10")]
    against_k = [f"{protocol}/{measure}" for protocol in ("paper", "heldout") for measure in MEASURES]
    sections = {
        "Results by model": [
            *(bars(key, f"{key}/k=all") for key in heldout),
            panels.WeavePanelSummaryTable(table_name="results"),
        ],
        "Accuracy against k": [panels.LinePlot(title=key, x="context_k", y=[key]) for key in against_k],
        # One panel per target, and in it one bar per source: together, the transfer matrix.
        "Transfer": [bars(f"Tested on {name}", f"on/{name}/paper/{MEASURES[2]}/k=10") for name in AMAZON],
        "Training": [
            panels.LinePlot(x="trainer/global_step", y=[key]) for key in ("train/loss", "valid/score")
        ],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name="compat-lit",
        sections=[views.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
        runset_settings=views.RunsetSettings(groupby=[views.Config("dataset_name"), views.Config("label")]),
    )


def main(entity: str, project: str) -> None:
    from compat_lit.training.tracking import log_in

    log_in()
    print(workspace(entity, project).save().url)


if __name__ == "__main__":
    run_command("dashboard", main, texts=["entity", "project"])
