"""ScalarFlow's archives, read in place and averaged along the line of sight."""

import io
import re
import tarfile
from functools import partial
from pathlib import Path

import numpy as np

from data_prep.io import limits
from data_prep.io.errors import require
from data_prep.readers.piece import Field, Piece, components
from data_prep.records import Axis, Domain, regions
from data_prep.settings import DataSettings

FRAMES_A_SECOND = 60
_MEMBER = re.compile(r"(?:^|/)reconstruction/(density|velocity)_(\d{6})\.npz$")
_FIELDS = {**components("velocity", 3, Field()), "density": Field()}
Span = tuple[int, int]


def scan(paths: list[str], settings: DataSettings) -> list[Piece]:
    return [_scan(path, settings) for path in paths]


def _scan(path: str, settings: DataSettings) -> Piece:
    spans: dict[str, dict[int, Span]] = {"density": {}, "velocity": {}}
    with tarfile.open(path, "r:") as archive:
        for member in archive:
            if match := _MEMBER.search(member.name):
                what = f"bytes in {member.name} of {path}"
                limits.check(member.size, limits.MAX_RECORD_BYTES, what, "It is damaged.")
                spans[match[1]][int(match[2])] = member.offset_data, member.size
        # tarfile takes an archive that stops between two members for a whole one.
        if Path(path).stat().st_size < archive.offset + 2 * tarfile.BLOCKSIZE:
            raise EOFError("the archive has no end marker")
    numbers = sorted(spans["density"].keys() & spans["velocity"].keys())
    require(numbers, f"{path} has no reconstruction/density_*.npz with a velocity_*.npz beside it.")
    depth, height = _read(path, spans["density"][numbers[0]]).shape[:2]
    axes = tuple(
        Axis(name, (name,), (np.arange(size) + 0.5) / depth)
        for name, size in (("z", depth), ("y", height))
    )
    domain, window = regions.crop_grid(Domain("grid", ("z", "y"), axes), settings.region)
    in_order = {kind: [spans[kind][number] for number in numbers] for kind in spans}
    load = partial(_load, path, in_order, window)
    times = np.array(numbers) * (settings.dt or 1 / FRAMES_A_SECOND)
    return Piece(path, domain, _FIELDS, load, len(times), times, None, "time", "s", Path(path).stem)


def _read(path: str, span: Span) -> np.ndarray:
    with Path(path).open("rb") as file:
        file.seek(span[0])
        return np.asarray(np.load(io.BytesIO(file.read(span[1])), allow_pickle=False)["data"])


def _load(
    path: str,
    spans: dict[str, list[Span]],
    window: dict[str, np.ndarray],
    names: list[str],
    frames: np.ndarray,
) -> list[np.ndarray]:
    planes: dict[str, np.ndarray] = {}
    for kind in {_FIELDS[name].vector or name for name in names}:
        volumes = (_read(path, spans[kind][frame]) for frame in frames)
        means = np.stack([volume.mean(axis=2, dtype=np.float64) for volume in volumes])
        means = means[:, window["z"]][:, :, window["y"]]
        keys = [name for name, field in _FIELDS.items() if (field.vector or name) == kind]
        planes |= {key: means[..., i].reshape(len(frames), -1) for i, key in enumerate(keys)}
    return [planes[name] for name in names]
