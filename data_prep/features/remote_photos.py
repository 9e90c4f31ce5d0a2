"""Fetch the photos that a catalogue gives by address into the cache. Only preparing data does this."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import requests
import urllib3
from requests.adapters import HTTPAdapter
from tqdm import tqdm

from data_prep.catalog import Catalog, is_address
from data_prep.features.extraction import listing
from data_prep.features.photos import open_photo
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.files import atomic
from data_prep.runtime.limits import MAX_PHOTO_BYTES

THREADS = 8
SILENT_SECONDS, MOST_SECONDS = 15, 60  # for one try
CHUNK_BYTES = 65_536
RETRY = urllib3.Retry(
    total=4,
    connect=2,
    read=1,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
    retry_after_max=120,
)
FEW, FEW_SHARE = 3, 0.05  # dead links are tolerated up to the larger of these
FIRST_FAILURES = 24  # with no success among them, the others are not tried


def with_fetched_photos(catalog: Catalog, skip_bad: bool) -> Catalog:
    """Without the addresses that fail, and without the items that then have no photo."""
    photos = [names.split("|") for names in catalog.items["image"]]
    addresses = dict.fromkeys(name for names in photos for name in names if is_address(name))
    missing = {address: path for address in addresses if not (path := catalog.photo_path(address)).is_file()}
    if not missing:
        return catalog
    tolerated = (
        len(addresses) - 1 if skip_bad else min(len(addresses) - 1, max(FEW, FEW_SHARE * len(addresses)))
    )
    is_first_run = len(missing) == len(addresses) and not skip_bad
    problems = _fetch_all(missing, tolerated, FIRST_FAILURES if is_first_run else len(missing))
    if not problems:
        return catalog
    images = ["|".join(name for name in names if name not in problems) for names in photos]
    is_lost = (catalog.items["image"] != "").to_numpy() & [not names for names in images]
    note = f"{len(problems):,} photos could not be fetched: {listing(problems.values())}"
    catalog = replace(catalog, items=catalog.items.assign(image=images)).noting(note)
    if not is_lost.any():
        return catalog
    return catalog.noting(f"These items have no other: {some(catalog.ids[is_lost])}.").keep_items(~is_lost)


def _fetch_all(paths: dict[str, Path], tolerated: float, first_failures: int) -> dict[str, str]:
    """What is wrong with each address that failed."""
    problems, pool = {}, ThreadPoolExecutor(THREADS)
    with requests.Session() as session, tqdm(total=len(paths), desc="Photos", unit="photo") as progress:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        try:
            results = pool.map(lambda address: _fetch(session, address, paths[address]), paths)
            for tried, (address, problem) in enumerate(zip(paths, results, strict=True), 1):
                progress.update()
                if problem:
                    problems[address] = f"{address[:300]}: {problem}"
                if len(problems) > tolerated or len(problems) == tried > first_failures:
                    raise InputError(
                        f"{len(problems):,} of the first {tried:,} photos could not be fetched: "
                        f"{listing(problems.values())}\nCheck the addresses and the connection, or leave "
                        "them out with dataset.skip_bad_photos=true. Photos fetched so far are kept."
                    )
        finally:
            pool.shutdown(cancel_futures=True)
    return problems


def _fetch(session: requests.Session, address: str, path: Path) -> str | None:
    """What went wrong, if anything. Only a whole, readable photo enters the cache."""
    try:
        with session.get(address, stream=True, timeout=SILENT_SECONDS) as response:
            if not response.ok:
                return f"The server answered {response.status_code}."
            content, deadline = io.BytesIO(), time.monotonic() + MOST_SECONDS
            while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                content.write(chunk)
                if content.tell() > MAX_PHOTO_BYTES:
                    return f"It has more than {MAX_PHOTO_BYTES:,} bytes."
                if time.monotonic() > deadline:
                    return f"It took more than {MOST_SECONDS} seconds."
        open_photo(content, side=1)
    except InputError as error:
        return str(error)
    except (requests.RequestException, urllib3.exceptions.HTTPError, UnicodeError) as error:
        return f"There was no whole answer ({type(error).__name__})."
    with atomic(path) as draft:
        draft.write_bytes(content.getvalue())
    return None
