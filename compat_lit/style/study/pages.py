"""The raters' page, and the owner's page for control questions. They are never in one app."""

import sqlite3
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import BackgroundTasks, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from compat_lit.style.study.assignments import AssignmentQueue
from compat_lit.style.study.controls import count_controls, set_controls, suggest_control
from compat_lit.style.study.plan import CONTROLS, QUESTIONS
from compat_lit.style.study.rounds import Study
from compat_lit.web.server import base_app

STATIC = Path(__file__).parent / "static"

# A phone capitalises a name that a laptop does not, and both must find the same record.
Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=100),
    AfterValidator(lambda name: unicodedata.normalize("NFKC", name).casefold()),
]


class Rater(BaseModel):
    rater: Name


class Answer(Rater):
    sheet: str
    position: Annotated[int, Field(ge=0, lt=QUESTIONS)]
    side: Literal["L", "R"]


class Control(BaseModel):
    triplet: tuple[int, int, int]
    keep: bool = True


def rater_app(queue: AssignmentQueue) -> FastAPI:
    """No reply tells which questions are controls, what their answers are, or whether a batch passed."""
    app = _app(queue.study, "/")

    @app.post("/batch")
    def batch(body: Rater) -> dict[str, Any]:
        sheet = queue.assign(body.rater)
        return sheet._asdict() if sheet else {"sheet": None, "finished": queue.study.finished}

    @app.post("/answer")
    def answer(body: Answer, afterwards: BackgroundTasks) -> None:
        if queue.answer(body.sheet, body.rater, body.position, body.side):
            afterwards.add_task(queue.study.advance)

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(STATIC / "rating.html")

    return app


def owner_app(study: Study, secret: str) -> FastAPI:
    """Everything lies below `/secret/`, because raters may use the owner's machine."""
    app, rng = _app(study, f"/{secret}/"), np.random.default_rng()

    @app.post(f"/{secret}/suggestion", include_in_schema=False)
    def suggestion() -> dict[str, Any]:
        return {"question": suggest_control(study, rng), "count": count_controls(study), "needed": CONTROLS}

    @app.post(f"/{secret}/control", include_in_schema=False)
    def control(body: Control) -> None:
        set_controls(study, [body.triplet], body.keep)

    @app.get(f"/{secret}/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(STATIC / "rating-controls.html")

    return app


def _app(study: Study, root: str) -> FastAPI:
    app = base_app("Style study")
    app.mount("/study", StaticFiles(directory=STATIC))

    @app.get(root + "pictures/{row}.jpg", include_in_schema=False)
    def picture(row: int) -> FileResponse:
        if not 0 <= row < len(study.run.catalog):
            raise HTTPException(404, "There is no such picture.")
        # Another study may be served at this address tomorrow, with other items in the same rows.
        return FileResponse(study.run.picture(row), headers={"cache-control": "no-cache"})

    @app.exception_handler(OSError)
    @app.exception_handler(sqlite3.OperationalError)
    def cannot_save(request: Request, error: Exception) -> JSONResponse:
        print(f"Error: {error}. Check the free space and the permissions of {study.run.folder}.", flush=True)
        return JSONResponse(
            {"detail": "The study cannot save just now. Tell its owner, then try again."}, 503
        )

    return app
