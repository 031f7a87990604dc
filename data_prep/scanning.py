"""Bring the source files within reach, and have their readers describe them."""

import shutil
import tempfile
import uuid
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import fsspec
import platformdirs

from data_prep import demo, locations, readers, sources
from data_prep.digest import digest
from data_prep.domain import Domain
from data_prep.errors import UserError, require
from data_prep.readers.companions import companions
from data_prep.readers.piece import Piece, reading
from data_prep.settings import DEMO, DataSettings
from data_prep.sources import SourceFile
from data_prep.workers import Workers

_FILES_A_TASK = 16
_COST_OF_A_FILE = 250_000
"""Opening a NetCDF file twice takes about as long as converting this many bytes."""


@dataclass(frozen=True)
class Scan:
    pieces: list[Piece]
    """Their `path` is the name to show."""
    origins: dict[str, SourceFile]
    """The source file behind each piece's path."""
    files: list[SourceFile]

    @property
    def stamps(self) -> dict[str, str]:
        """For each piece's path, what identifies its contents."""
        return {path: digest(path, file.to_json()) for path, file in self.origins.items()}


def scan(files: list[SourceFile], data: DataSettings, workers: Workers) -> Scan:
    scratch = Path(workers.enter_context(tempfile.TemporaryDirectory(dir=_made(data.cache))))
    workers.expect(sum(file.size for file in files))
    staged = list(workers.map(partial(_stage, data, scratch), files, "Fetching files", here=True))
    shown = {path: name for _, paths in staged for path, name in paths.items()}
    kinds = {readers.reader_of(path) or "xarray" for path in shown}
    require(
        data.reader != "auto" or len(kinds) == 1,
        f"data.source mixes kinds of file ({', '.join(sorted(kinds))}). Name files of one kind.",
    )
    kind = kinds.pop() if data.reader == "auto" else data.reader
    workers.expect(sum(_COST_OF_A_FILE + file.size for file, _ in staged))
    workers.expect(_COST_OF_A_FILE * len(shown))

    named = list(shown.items())
    together = readers.READERS[kind].together
    size = len(named) if together else max(1, min(_FILES_A_TASK, len(named) // 64))
    batches = [dict(named[start : start + size]) for start in range(0, len(named), size)]
    pieces: list[Piece] = []
    shared: dict[str, Domain] = {}
    for batch in workers.map(partial(_scan, kind, data), batches, "Reading headers", here=together):
        # Thousands of files have one grid; keep one copy of it.
        pieces += [replace(p, domain=shared.setdefault(p.domain.key, p.domain)) for p in batch]
    origins = {name: file for file, paths in staged for name in paths.values()}
    return Scan(pieces, origins, [file for file, _ in staged])


def _scan(kind: str, data: DataSettings, shown: dict[str, str]) -> list[Piece]:
    reader = readers.READERS[kind]
    pieces: list[Piece] = []
    for paths in [list(shown)] if reader.together else [[path] for path in shown]:
        try:
            with reading(paths[0]):
                pieces += reader.load().scan(paths, data)
        except UserError as error:  # name an archive's member, not its unpacked copy
            for path in paths:
                error.args = (str(error).replace(path, shown[path]),)
            if data.reader == "auto" and not readers.reader_of(paths[0]):
                error.args = (
                    f"{error} Its suffix is unknown, so it was taken for NetCDF: name its kind "
                    "with data.reader or, if it is a workbook, save it as CSV.",
                )
            raise
    return [replace(piece, path=shown[piece.path]) for piece in pieces]


def _made(folder: str | None) -> Path | None:
    if folder is None:
        return None
    path = Path(locations.absolute(folder))
    path.mkdir(parents=True, exist_ok=True)
    return path


def _stage(
    data: DataSettings, scratch: Path, file: SourceFile
) -> tuple[SourceFile, dict[str, str]]:
    """Return the file with all that identifies it, and the paths to read with their names."""
    if file.url == DEMO:
        demo.simulate().to_netcdf(scratch / "demo.nc", engine="netcdf4")
        return file, {str(scratch / "demo.nc"): file.url}
    if "://" in file.url and file.name.endswith(".zarr"):
        return file, {file.url: file.url}
    path = _download(file, file.name, file, data) if "://" in file.url else Path(file.url)
    with reading(file.url):
        beside = {}
        for name in companions(str(path)):
            beside[name] = sources.with_checksum(sources.stat(file.beside(name)))
            if "://" in file.url:
                _download(beside[name], name, file, data)
        file = replace(sources.with_checksum(file), companions=beside)
        if not sources.ARCHIVE.search(path.name) or readers.reader_of(path.name):
            return file, {str(path): locations.public(file.url)}
        folder = scratch / digest(file.url)
        if path.suffix.lower() == ".zip":
            shutil.unpack_archive(path, folder, "zip")
        else:
            shutil.unpack_archive(path, folder, "tar", filter="data")
    members = sources.choose(
        [str(member) for member in folder.rglob("*")], str(folder), data.reader
    )
    members = [member for member in members if readers.reader_of(member)]
    require(members, f"{file.url} holds no file of a kind that can be read.")
    members.sort(key=sources.natural_key)
    return file, {member: file.url + member.removeprefix(str(folder)) for member in members}


def _download(file: SourceFile, name: str, parent: SourceFile, data: DataSettings) -> Path:
    """Fetch a file once, into a folder that it shares with its companions."""
    cache = _made(data.cache) or platformdirs.user_cache_path("fen_dist")
    folder = cache / digest(parent.url, parent.size, parent.modified)
    path = folder / name
    require(
        path.resolve().is_relative_to(folder.resolve()),
        f"{parent.url} refers to {name}, outside its own folder. Download both by hand.",
    )
    if path.exists() and (locations.is_web(file.url) or file is parent):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with locations.reaching(file.url) as fs:
            if locations.is_web(file.url):
                import aiohttp

                # By default aiohttp gives a whole download five minutes, and ignores proxies.
                timeout = aiohttp.ClientTimeout(sock_connect=30, sock_read=120)
                options = {"timeout": timeout, "trust_env": True}
                fs = fsspec.filesystem("http", client_kwargs=options)
            fs.get_file(file.url, str(partial_path))
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
    return path
