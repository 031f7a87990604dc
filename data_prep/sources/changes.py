"""Compare the files of a source with those that a store was made from."""

from dataclasses import dataclass

from data_prep.io.urls import NoSourceError, is_web, public
from data_prep.sources.finding import SourceFile, stat, with_checksum


@dataclass(frozen=True)
class Changes:
    new: list[SourceFile]
    changed: list[SourceFile]
    gone: list[SourceFile]

    def __bool__(self) -> bool:
        return bool(self.new or self.changed or self.gone)


def compare(recorded: list[SourceFile], current: list[SourceFile]) -> Changes:
    """Match files by their place or, if they have moved, by name and contents."""
    urls = {public(file.url) for file in current}
    stayed = {file.url: file for file in recorded if file.url in urls}
    moved: dict[str, list[SourceFile]] = {}
    for file in recorded:
        if file.url not in urls:
            moved.setdefault(file.name, []).append(file)
    new, changed = [], []
    for file in current:
        before = stayed.get(public(file.url)) or (moved.get(file.name) and moved[file.name].pop(0))
        if not before:
            new.append(file)
        elif not _same(before, file):
            changed.append(file)
    return Changes(new, changed, [file for files in moved.values() for file in files])


def _same(before: SourceFile, now: SourceFile) -> bool:
    if is_web(before.url) or is_web(now.url):
        return before.url == public(now.url)
    if before.size != now.size:
        return False
    touched = before.modified != now.modified
    if touched and (before.checksum is None or before.checksum != with_checksum(now).checksum):
        return False
    try:
        return all(_same(file, stat(now.beside(name))) for name, file in before.companions.items())
    except NoSourceError:
        return False
