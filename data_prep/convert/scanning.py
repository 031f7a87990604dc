"""Fetch the source files, and have their readers describe them."""

import logging
import os
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from data_prep.assemble.fields import mark_static
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError, listing, reading, require
from data_prep.io.file_kinds import READERS, first_bytes, is_dataset, reader_of
from data_prep.io.own_files import NO_OBSERVATIONS, is_forecast
from data_prep.readers.piece import Piece, Workers
from data_prep.records import Domain
from data_prep.settings import DataSettings
from data_prep.sources.fetching import cache_folder, fetch
from data_prep.sources.finding import SourceFile

log = logging.getLogger(__name__)

_FILES_A_TASK = 16
_COST_OF_A_FILE = 250_000
"""Opening a NetCDF file twice takes about as long as converting this many bytes."""


def scan(
    files: list[SourceFile], others: list[str], data: DataSettings, runner: TaskRunner
) -> tuple[list[Piece], list[SourceFile]]:
    """Return the files' contents as pieces, and the files with their checksums.

    `others` lie beside them, and are counted unless a file refers to them.
    """
    scratch = Path(runner.enter_context(tempfile.TemporaryDirectory(dir=cache_folder(data.cache))))
    runner.expect(sum(file.size for file in files))
    staged = list(runner.map(partial(fetch, data, scratch), files, "Fetching files", here=True))
    shown = {path: name for _, paths in staged for path, name in paths.items()}
    used = {os.path.normpath(file.beside(name)) for file, _ in staged for name in file.companions}
    if left := [url.rpartition("/")[2] for url in others if os.path.normpath(url) not in used]:
        log.warning(
            "Left out %d files of another kind, or that are forecasts: %s", len(left), listing(left)
        )
    kinds = {reader_of(path) or "xarray" for path in shown}
    require(
        data.reader != "auto" or len(kinds) == 1,
        f"data.source mixes kinds of file ({', '.join(sorted(kinds))}). Name files of one kind.",
    )
    kind = kinds.pop() if data.reader == "auto" else data.reader
    runner.expect(sum(_COST_OF_A_FILE + file.size for file, _ in staged))
    runner.expect(_COST_OF_A_FILE * len(shown))

    named = list(shown.items())
    together = READERS[kind].together
    size = len(named) if together else max(1, min(_FILES_A_TASK, len(named) // 64))
    batches = [dict(named[start : start + size]) for start in range(0, len(named), size)]
    pieces: list[Piece] = []
    shared: dict[str, Domain] = {}
    further = [Workers(scratch, runner.map)] if READERS[kind].shares_work else []
    for batch in runner.map(
        partial(_scan, kind, data, further), batches, "Reading headers", here=together
    ):
        # Thousands of files have one grid; keep one copy of it.
        pieces += [replace(p, domain=shared.setdefault(p.domain.key, p.domain)) for p in batch]
    origins = {name: file for file, paths in staged for name in paths.values()}
    return mark_static([replace(p, file=origins[p.path]) for p in pieces]), (
        [file for file, _ in staged]
    )


def _scan(
    kind: str, data: DataSettings, further: list[Workers], shown: dict[str, str]
) -> list[Piece]:
    reader = READERS[kind]
    pieces: list[Piece] = []
    for paths in [list(shown)] if reader.together else [[path] for path in shown]:
        try:
            with reading(paths[0]):
                for path in paths:
                    require(not is_forecast(path), f"{path} {NO_OBSERVATIONS}")
                pieces += import_module(f"data_prep.readers.{reader.module}").scan(
                    paths, data, *further
                )
        except UserError as error:  # name an archive's member, not its unpacked copy
            for path in paths:
                error.args = (error.args[0].replace(path, shown[path]),)
            if (
                data.reader == "auto"
                and not reader_of(paths[0])
                and not is_dataset(first_bytes(paths[0]))
            ):
                error.args = (
                    f"{error} Its suffix is unknown, so it was taken for NetCDF: name its kind "
                    "with data.reader.",
                )
            raise
    return [replace(piece, path=shown[piece.path]) for piece in pieces]
