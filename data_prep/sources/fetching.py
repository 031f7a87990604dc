"""Bring a source file within reach: download it, unpack it, or simulate the demo."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import platformdirs

from data_prep import demo
from data_prep.io import urls
from data_prep.io.errors import listing, reading, require
from data_prep.io.file_kinds import reader_of
from data_prep.io.formats import digest
from data_prep.settings import DEMO, DataSettings
from data_prep.sources import finding
from data_prep.sources.companions import companions
from data_prep.sources.finding import SourceFile

log = logging.getLogger(__name__)


def fetch(data: DataSettings, scratch: Path, file: SourceFile) -> tuple[SourceFile, dict[str, str]]:
    """Return the file with its checksum and companions, and each local path's name to show."""
    if file.url == DEMO:
        demo.simulate().to_netcdf(scratch / "demo.nc", engine="netcdf4")
        return file, {str(scratch / "demo.nc"): file.url}
    if "://" in file.url and file.name.endswith(".zarr"):
        return file, {file.url: file.url}
    path = _download(file, file.name, file, data) if "://" in file.url else Path(file.url)
    with reading(file.url):
        beside = {}
        for name in companions(str(path)):
            beside[name] = finding.with_checksum(finding.stat(file.beside(name)))
            if "://" in file.url:
                _download(beside[name], name, file, data)
        file = replace(finding.with_checksum(file), companions=beside)
        if not finding.ARCHIVE.search(path.name) or reader_of(path.name):
            return file, {str(path): urls.public(file.url)}
        folder = scratch / digest(file.url)
        if path.suffix.lower() == ".zip":
            shutil.unpack_archive(path, folder, "zip")
        else:
            shutil.unpack_archive(path, folder, "tar", filter="data")
    contents = [
        str(member) for member in folder.rglob("*") if member.is_file() or member.suffix == ".zarr"
    ]
    members, others = finding.data_files(contents, str(folder), data.reader)
    members = [
        member for member in members if reader_of(member) or not finding.ARCHIVE.search(member)
    ]
    used = {str(Path(member).parent / name) for member in members for name in companions(member)}
    if others := [
        Path(other).name for other in others if other not in used and ".zarr/" not in other
    ]:
        log.warning("Left out %d files of %s: %s", len(others), file.name, listing(others))
    require(members, f"{file.url} holds no file of a kind that can be read.")
    members.sort(key=finding.natural_key)
    return file, {member: file.url + member.removeprefix(str(folder)) for member in members}


def cache_folder(folder: str | None) -> Path | None:
    if folder is None:
        return None
    path = Path(urls.absolute(folder))
    path.mkdir(parents=True, exist_ok=True)
    return path


def _download(file: SourceFile, name: str, parent: SourceFile, data: DataSettings) -> Path:
    """Fetch a file once, into a folder that it shares with its companions."""
    import pooch

    cache = cache_folder(data.cache) or platformdirs.user_cache_path("fen_dist")
    folder = cache / digest(parent.url, parent.size, parent.modified)
    require(
        (folder / name).resolve().is_relative_to(folder.resolve()),
        f"{parent.url} refers to {name}, outside its own folder. Download both by hand.",
    )
    if file is not parent and not urls.is_web(file.url):
        (folder / name).unlink(missing_ok=True)  # It may have changed while its parent has not.
    pooch.get_logger().setLevel("WARNING")  # It would print the URL, which may hold a token.
    files = pooch.Pooch(folder, "", {name: None}, {name: file.url})
    with urls.reaching(file.url) as fs:
        if urls.is_web(file.url):
            downloader = pooch.HTTPDownloader(chunk_size=2**20, timeout=120)
            return Path(files.fetch(name, downloader=downloader))
        return Path(files.fetch(name, downloader=lambda url, path, _: fs.get_file(url, path)))
