"""python -m data_prep dataset=NAME dataset.dir=DIR"""

from data_prep.runtime.cli import run_command
from data_prep.runtime.errors import some
from data_prep.runtime.settings import Settings


def main(dataset: Settings, backbone: Settings, accelerator: str) -> None:
    from data_prep.prepare import prepare

    catalog = prepare(dataset, backbone, accelerator)
    for file, headers in catalog.headers.items():
        parts = (ours if ours == own.lower() else f"{ours} from {own!r}" for ours, own in headers.items())
        print(f"{file}: {', '.join(parts)}")
    sizes = catalog.items["category"].replace("", "none").value_counts()
    categories = some([f"{name} {size:,}" for name, size in sizes.items()], 8)
    print(f"Categories: {categories}. Available: {catalog.items['available'].sum():,} items.")
    print(catalog.summary())


if __name__ == "__main__":
    run_command("data_prep", main)
