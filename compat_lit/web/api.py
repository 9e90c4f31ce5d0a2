"""The Stylist over HTTP, and its page. Nothing here changes the run."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

import pandas as pd
from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import Field

from compat_lit.stylist import Stylist
from compat_lit.web import answers, questions
from compat_lit.web.server import STATIC, base_app
from data_prep.features.photos import thumbnail
from data_prep.runtime.errors import InputError

DESCRIPTION = (
    "Score and complete outfits. An item is a catalogue id, always as text, or an object with a photo or a "
    "feature vector. No request changes anything on the server."
)
REFUSED: dict[int | str, Any] = {422: {"model": answers.Problem, "description": "Bad input, or past a limit"}}
TOO_LARGE: dict[int | str, Any] = {413: {"model": answers.Problem, "description": "The body is too large"}}
MAX_PAGE = 200
AT_ONCE = {"ids": 4, "items": 1, "outfits": 1}
Condition = Annotated[str, Field(pattern="=")]


def stylist_app(stylist: Stylist) -> FastAPI:
    app = base_app("compat-lit", DESCRIPTION)
    app.include_router(_advice(stylist), tags=["advice"], responses=REFUSED | TOO_LARGE)
    app.include_router(_browsing(stylist), tags=["catalogue"], responses=REFUSED)

    @app.get("/health")
    async def health() -> answers.Health:
        """Answers at once, however busy the model is."""
        return answers.Health(status="ok")

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "stylist.html")

    return app


def _advice(stylist: Stylist) -> APIRouter:
    router = APIRouter()
    # Costly questions take turns, which bounds memory, and cheaper ones never queue behind them.
    lanes = {lane: CapacityLimiter(count) for lane, count in AT_ONCE.items()}

    def post(answer: type[questions.Message]) -> Callable[[Callable[[Any], Any]], object]:
        def register(work: Callable[[Any], Any]) -> object:
            @wraps(work)
            async def endpoint(body: questions.Question) -> Any:
                return await to_thread.run_sync(work, body, limiter=lanes[body.lane])

            return router.post(f"/{work.__name__}", response_model=answer)(endpoint)

        return register

    @post(answers.Ranking)
    def complete(body: questions.Complete) -> Any:
        """The best additions from the whole catalogue. An empty outfit gets the most used items."""
        return {"items": _records(stylist.complete(**vars(body)))}

    @post(answers.Scores)
    def score(body: questions.Score) -> Any:
        """How likely each outfit is to be a real one."""
        return {"scores": stylist.score(**vars(body)).tolist()}

    @post(answers.Ranking)
    def rank(body: questions.Rank) -> Any:
        """The candidates that are not in the outfit, best first."""
        return {"items": _records(stylist.rank(**vars(body)))}

    @post(answers.Suggestions)
    def suggest(body: questions.Suggest) -> Any:
        """The best additions in one category for each slot that the outfit lacks."""
        tables = stylist.suggest(**vars(body))
        return {"categories": [{"category": name, "items": _records(t)} for name, t in tables.items()]}

    @post(answers.WholeLooks)
    def looks(body: questions.Looks) -> Any:
        """Whole outfits around these items. No added item is used twice."""
        return {"looks": _records(stylist.looks(**vars(body)))}

    @post(answers.Explanation)
    def explain(body: questions.Explain) -> Any:
        """The outfit's score, its pairs' scores, and the swaps of one item that would raise it."""
        parts = vars(stylist.explain(**vars(body)))
        return parts | {name: _records(parts[name]) for name in ("items", "pairs", "replacements")}

    @post(answers.Ranking)
    def similar(body: questions.Similar) -> Any:
        """The items of its category that look most like this one, as for a piece that is sold out."""
        return {"items": _records(stylist.similar(**vars(body)))}

    @post(answers.Ranking)
    def search(body: questions.Search) -> Any:
        """The items that these words describe best."""
        return {"items": _records(stylist.search(**vars(body)))}

    @post(answers.KnownOutfits)
    def support(body: questions.Support) -> Any:
        """Known outfits that have the suggestion together with items of this outfit."""
        return {"outfits": _records(stylist.support(**vars(body)))}

    @post(answers.Embedded)
    def embed(body: questions.Embed) -> Any:
        """A photo's features and likely category, so that it is uploaded and embedded only once."""
        new = stylist.embed(**vars(body))
        return {"features": new.source.tolist(), "name": new.name, "category": new.category}

    return router


def _browsing(stylist: Stylist) -> APIRouter:
    router, catalog, catalog_search = APIRouter(), stylist.catalog, stylist.catalog_search

    @router.get("/catalogue", response_model=answers.Catalogue)
    def catalogue() -> Any:
        """What is being served, with its categories and attribute values."""
        return {
            "name": catalog.name,
            "origin": catalog.origin,
            "items": len(catalog),
            "outfits": len(catalog.groups),
            "features": catalog.features.shape[1],
            "takes_photos": bool(catalog.backbone) and catalog.block_kinds != ["words"],
            "basis": stylist.basis,
            "attributes": [
                {"name": name, "values": [{"value": value, "items": n} for value, n in counts.items()]}
                for name, counts in catalog_search.values.items()
            ],
        }

    @router.get("/items", response_model=answers.Products)
    def items(
        search: Annotated[str, Query(max_length=100, description="Words in the id or any attribute")] = "",
        where: Annotated[
            tuple[Condition, ...],
            Query(max_length=questions.MAX_VALUES, description="NAME=VALUE, such as category=Bags"),
        ] = (),
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 48,
    ) -> Any:
        """One page of the items that match, in the catalogue's order."""
        wanted = defaultdict(list)
        for name, value in (condition.split("=", 1) for condition in where):
            wanted[name].append(value)
        rows = catalog_search.find(search, wanted)
        shown = _records(catalog.items.iloc[rows[offset : offset + limit]].drop(columns=["image", "digest"]))
        for item in shown:
            item["attributes"] = {name: item.pop(name) for name in catalog.attributes}
        return {"total": len(rows), "items": shown}

    @router.get(
        "/thumbnail",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, 404: {"model": answers.Problem}},
    )
    def item_thumbnail(
        id: Annotated[str, Query(description="An item id")],
        side: Annotated[int, Query(ge=16, le=1024, description="The longer side, at most")] = 320,
    ) -> Response:
        """The item's photo as a JPEG."""
        if path := catalog_search.photo(id):
            with suppress(InputError):  # its message would show the server's paths
                headers = {"cache-control": "max-age=600"}
                return Response(thumbnail(path, side), media_type="image/jpeg", headers=headers)
        raise HTTPException(404, "The catalogue has no readable photo for this id.")

    return router


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """`to_dict("records")` in a fraction of its time."""
    names = table.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in table.to_numpy(object).tolist()]
