"""python -m compat_lit.serve run=RUN [port=8000]"""

from pathlib import Path

from data_prep.runtime.cli import run_command
from data_prep.runtime.memory import make_room_for


def main(run: Path, host: str, port: int, accelerator: str) -> None:
    from compat_lit.stylist import Stylist
    from compat_lit.web.api import stylist_app
    from compat_lit.web.server import serve

    stylist = Stylist.load(run, accelerator)
    make_room_for(len(stylist.catalog))
    stylist.complete(stylist.catalog.ids[:1])  # loads the compiled scorer, so that no request waits for it
    serve(stylist_app(stylist), host, port)


if __name__ == "__main__":
    run_command("serve", main, texts=["host"])
