"""python -m data_prep dataset=NAME dataset.dir=DIR"""

from data_prep.runtime.cli import run_command
from data_prep.runtime.settings import Settings


def main(dataset: Settings, backbone: Settings, accelerator: str) -> None:
    from data_prep.prepare import prepare

    print(prepare(dataset, backbone, accelerator).account())


if __name__ == "__main__":
    run_command("data_prep", main)
