"""Find the files that `data.source` names."""

import re
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from data_prep.io import limits
from data_prep.io.errors import require
from data_prep.io.file_kinds import choose_reader, first_bytes, is_dataset, reader_of
from data_prep.io.own_files import is_forecast
from data_prep.io.urls import NoSourceError, absolute, is_web, public, reaching
from data_prep.settings import DEMO, DataSettings

ARCHIVE = re.compile(r"(?i)\.(zip|tar|tgz|tar\.(gz|bz2|xz))$")
_NOT_DATA = re.compile(r"(?i)(^|/)(\.|__MACOSX/|(readme|licen[cs]e)[^/]*$)")
_MAX_CHECKSUM_BYTES = 64_000_000
_TFRECORD_FILES = ("train.tfrecord", "valid.tfrecord", "test.tfrecord")


@dataclass(frozen=True)
class SourceFile:
    """A raw file, with what tells whether it has changed."""

    url: str
    size: int = 0
    modified: str = ""
    checksum: int | None = None
    """Of small files only: it tells a copied or touched file from a changed one."""
    companions: dict[str, "SourceFile"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return PurePosixPath(self.url.partition("?")[0] if is_web(self.url) else self.url).name

    def __str__(self) -> str:
        return self.name

    def beside(self, relative: str) -> str:
        if "://" not in self.url:
            return str(Path(self.url).parent / relative)
        return f"{self.url.partition('?')[0].rpartition('/')[0]}/{relative}"

    def without_secrets(self) -> "SourceFile":
        companions = {name: file.without_secrets() for name, file in self.companions.items()}
        return replace(self, url=public(self.url), companions=companions)


def entries(data: DataSettings) -> list[str]:
    given = [data.source] if isinstance(data.source, str) else list(data.source or [])
    given += [data.station_table] if data.station_table else []
    return [entry if entry == DEMO else absolute(entry) for entry in given]


def public_entries(data: DataSettings) -> list[str]:
    return [public(entry) for entry in entries(data)]


def natural_key(text: str) -> list[Any]:
    """Sorts `_2` before `_10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def find(data: DataSettings) -> tuple[list[SourceFile], list[str]]:
    """Return the source's files in natural order, and the other files that its folders hold."""
    found: dict[str, SourceFile] = {}
    others = []
    for entry in entries(data):
        if entry == DEMO:
            found[entry] = SourceFile(entry)
        else:
            chosen, left = _expand(entry, data.reader)
            found |= {file.url: file for file in chosen}
            others += left
    limits.check(len(found), limits.MAX_FILES, "source files", "Name fewer in data.source.")
    in_order = sorted(found.values(), key=lambda file: natural_key(file.url))
    return in_order, [url for url in others if url not in found]


def data_files(urls: list[str], root: str, reader: str) -> tuple[list[str], list[str]]:
    """Return the data files and archives among the contents of a folder, and the other files."""
    urls = [url for url in urls if not _NOT_DATA.search(url.removeprefix(root))]
    # Looking into remote files would be slow. A forecast among them is refused once it is fetched.
    local = [url for url in urls if "://" not in url]
    forecasts = set(filter(is_forecast, local))
    taken = choose_reader([url for url in urls if url not in forecasts], reader)[1]
    # A model's output may have no suffix, beside logs and tables that have one.
    if reader in ("auto", "xarray") and (not taken or reader_of(taken[0]) == "table"):
        unnamed = [
            url for url in local if not reader_of(url) and not re.search(r"(?i)\.[a-z]\w*$", url)
        ]
        taken = [url for url in unnamed if is_dataset(first_bytes(url))] or taken
    taken += [url for url in urls if ARCHIVE.search(url) and not reader_of(url)]
    return taken, sorted(set(urls) - set(taken))


def stat(url: str) -> SourceFile:
    if is_web(url):  # a download is kept, so the server is not asked again
        return SourceFile(url)
    with reaching(url) as fs:
        info = fs.info(url)
        inside = fs.find(url, detail=True).values() if info["type"] == "directory" else [info]
        return _describe(url, list(inside))


def with_checksum(file: SourceFile) -> SourceFile:
    path = Path(file.url)
    small = file.size <= _MAX_CHECKSUM_BYTES and file.url != DEMO and path.is_file()
    return replace(file, checksum=zlib.crc32(path.read_bytes())) if small else file


def _describe(url: str, infos: list[dict[str, Any]]) -> SourceFile:
    keys = ("mtime", "LastModified", "updated", "last_modified", "created")
    stamps = [next((str(info[key]) for key in keys if key in info), "") for info in infos]
    return SourceFile(url, sum(info["size"] or 0 for info in infos), max(stamps, default=""))


def _expand(entry: str, reader: str) -> tuple[list[SourceFile], list[str]]:
    if is_web(entry) and not entry.endswith("/"):
        return [SourceFile(entry)], []
    if is_web(entry) and reader == "tfrecord":  # buckets on the web cannot be listed
        return [SourceFile(entry + name) for name in _TFRECORD_FILES], []
    with reaching(entry) as fs:
        if not is_web(entry) and fs.exists(entry) and not _is_folder(fs, entry):
            return [stat(entry.rstrip("/"))], []
        is_glob = not is_web(entry) and not fs.exists(entry) and re.search(r"[*?\[]", entry)
        matches = fs.glob(entry, detail=True) if is_glob else {entry: fs.info(entry)}
        infos: dict[str, dict[str, Any]] = {}
        for path, info in matches.items():
            infos |= _walk(fs, path) if is_web(entry) or fs.isdir(path) else {path: info}
        if not matches:
            raise NoSourceError(f"No file matches {entry}. Check data.source.")
        remote = "://" in entry and not is_web(entry)
        infos = {fs.unstrip_protocol(p) if remote else p: info for p, info in infos.items()}
    root = re.split(r"[*?\[]", entry)[0].rpartition("/")[0] if is_glob else entry
    chosen, others = data_files(list(infos), root, reader)
    if is_glob and not chosen:  # a pattern may name files whose suffix we do not know
        chosen, others = list(infos), []
    require(
        chosen,
        f"{entry} holds no file of a kind that can be read: NetCDF, Zarr, GRIB, CSV, Parquet, "
        "Excel, VTK, XDMF, Exodus, TFRecord or an archive of them. Name other files by a pattern.",
    )
    plain = {url for url in chosen if infos[url]["type"] == "file" and not infos[url].get("islink")}
    return [
        _describe(url, [infos[url]]) if url in plain and not is_web(url) else stat(url)
        for url in chosen
    ], others


def _is_folder(fs: Any, path: str) -> bool:
    """A Zarr store counts as one file."""
    marks = (f"{path.rstrip('/')}/{name}" for name in ("zarr.json", ".zgroup"))
    return bool(fs.isdir(path)) and not any(fs.exists(mark) for mark in marks)


def _walk(fs: Any, folder: str) -> dict[str, dict[str, Any]]:
    """List the files under a folder, without entering Zarr stores, and without our own."""
    if not is_web(folder) and not _is_folder(fs, folder):
        ours = any(fs.exists(f"{folder}/{name}") for name in ("manifest.json", "unfinished"))
        return {} if ours else {folder: fs.info(folder)}
    found: dict[str, dict[str, Any]] = {}
    contents = fs.ls(folder, detail=True)
    if {"data.json", "config.yaml"} <= {info["name"].rpartition("/")[2] for info in contents}:
        return found  # a run
    for info in contents:
        name = info["name"].rstrip("/")
        if info["type"] != "directory" and not (info.get("islink") and fs.isdir(name)):
            found[name] = info
        elif not is_web(name) and not name.rpartition("/")[2].startswith("."):
            found |= _walk(fs, name)
    return found
