import io
import shutil
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from data_prep.readers import amazon, mango, polyvore
from data_prep.runtime.errors import InputError
from tests.readers import raw_files


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        server.asked.append(name)
        if name not in server.files:
            return self.send_error(404)
        body = server.files[name]
        self.send_response(200)
        if server.fault != "cut off, length unstated":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: len(body) // 3 - 1] if server.fault.startswith("cut off") else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.fault = {}, [], ""
        server.options = {"download": True, "mirror": f"http://127.0.0.1:{server.server_port}/"}
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """What the publishers serve, by file name."""
    site, scratch = raw_files.write_amazon(tmp_path_factory.mktemp("site")), tmp_path_factory.mktemp("raw")
    shutil.make_archive(site / "datathon", "zip", raw_files.write_mango(scratch / "mango"))
    shutil.rmtree(raw_files.write_polyvore(scratch / "polyvore") / "images")
    shutil.make_archive(site / "polyvore", "gztar", scratch / "polyvore")
    return {path.name: path.read_bytes() for path in site.iterdir()}


def read_men(folder, **options):
    return amazon.read(folder, "Men", **options)


@pytest.mark.parametrize(("read", "items"), [(read_men, 117), (mango.read, 120), (polyvore.read, 119)])
@pytest.mark.parametrize("fault", ["cut off", "cut off, length unstated", "error page", "not found"])
def test_a_failed_download_leaves_nothing_and_the_next_one_works(
    tmp_path, server, published, read, items, fault
):
    pages = dict.fromkeys(published, b"<!DOCTYPE html><html>Quota exceeded</html>")
    server.fault, server.files = fault, {"error page": pages, "not found": {}}.get(fault, published)
    with pytest.raises(InputError, match="failed or is not the data"):
        read(tmp_path, **server.options)
    assert list(tmp_path.iterdir()) == []

    server.fault, server.files = "", published
    assert len(read(tmp_path, **server.options)) == items
    server.asked.clear()
    read(tmp_path, **server.options)
    assert server.asked == []


@pytest.mark.parametrize("body", [b"", b"<html>".ljust(16_394)], ids=["empty", "a page of one record's size"])
def test_bad_features_do_not_cost_the_metadata(tmp_path, server, published, body):
    server.files = published | {amazon.FEATURES: body}
    with pytest.raises(InputError, match="failed or is not the data"):
        read_men(tmp_path, **server.options)
    assert [path.name for path in tmp_path.iterdir()] == [amazon.METADATA]


def test_nothing_is_fetched_unasked(tmp_path, server):
    with pytest.raises(InputError, match=r"dataset\.download=true"):
        mango.read(tmp_path, mirror=server.options["mirror"])
    assert server.asked == []


def test_a_killed_runs_remains_go_and_the_users_files_stay(tmp_path, server, published):
    server.files = published
    raw_files.put(tmp_path / ".download/ready/valid_no_dup.json", b"[{")
    raw_files.put(tmp_path / "category_id.txt", b"0 Mine")
    assert "Mine" in set(polyvore.read(tmp_path, **server.options).items["category"])
    assert not (tmp_path / ".download").exists()


@pytest.mark.parametrize("name", ["../../../escaped", "{}/escaped"])
def test_no_member_escapes(tmp_path, server, name):
    name = name.format(tmp_path)
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr(name, "text")
    with tarfile.open(fileobj=(tarred := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    server.files = {"datathon.zip": zipped.getvalue(), "polyvore.tar.gz": tarred.getvalue()}
    for read in (mango.read, polyvore.read):
        with pytest.raises(InputError, match="outside the folder"):
            read(tmp_path / "raw", **server.options)
    assert list(tmp_path.rglob("*")) == [tmp_path / "raw"]


def test_a_link_in_an_archive_is_not_made(tmp_path, server):
    link = tarfile.TarInfo("way")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(fileobj=(tarred := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("way/escaped"), io.BytesIO())
    server.files = {"polyvore.tar.gz": tarred.getvalue()}
    with pytest.raises(InputError, match="does not hold train_no_dup"):
        polyvore.read(tmp_path / "raw", **server.options)
    assert list(tmp_path.rglob("*")) == [tmp_path / "raw"]
