"""Verify a store, and say what it holds."""

import logging
from dataclasses import asdict

import numpy as np

from data_prep.io.urls import absolute
from data_prep.records import SPLITS, Level, Schema, simplices
from data_prep.settings import DataSettings
from data_prep.store import arrays, keys, layout
from data_prep.store.arrays import Array
from data_prep.store.manifest import Manifest, read_manifest
from data_prep.store.reading import level_group, open_level, read_source_nodes

log = logging.getLogger(__name__)

_GAP = 1.5
"""A step of this many usual steps is a gap; months, which differ by a tenth, are not."""
_MESHES_MEASURED, _CELLS_MEASURED = 20, 200_000


def describe(store: str) -> str:
    """Return a summary of the store at the path or URL `store`, as text.

    It first reads every chunk, and raises `UserError` if one is lost or corrupt.

    Example:
        print(data_prep.describe("currents.zarr"))
    """
    store = absolute(store).rstrip("/")
    manifest = read_manifest(store)
    chunks = verify(store, manifest)
    return f"{summarise(store)}\n\nAll {chunks:,} chunks match their checksums."


def summarise(store: str) -> str:
    store = absolute(store).rstrip("/")
    manifest = read_manifest(store)
    levels = [open_level(store, name) for name in manifest.levels]
    sections = [
        _overview(store, manifest, levels[0]),
        _splits(manifest, levels[0]),
        _variables(store, manifest),
        _levels(levels),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _overview(store: str, manifest: Manifest, level: Level) -> list[str]:
    schema, step = manifest.schema, manifest.statistics.time_step
    source_nodes = read_source_nodes(store, manifest.trajectories[0].nodes_key)
    nodes = f"{manifest.kind}, {source_nodes.usable.sum():,} nodes"
    if manifest.kind == "grid":
        nodes += f" with data of {' x '.join(map(str, source_nodes.domain.shape))}"
    sites = len({entry.nodes_key for entry in manifest.trajectories})
    nodes += f" (the first of {sites:,} domains)" if sites > 1 else ""
    extent = ", ".join(
        f"{axis.name} {np.nanmin(axis.values):g} to {np.nanmax(axis.values):g}"
        for axis in source_nodes.domain.axes
    )
    gaps = [
        (length, own.times[frame])
        for own in level.trajectories
        for frame, length in enumerate(np.diff(own.times))
        if length > _GAP * step
    ]
    gap_text = "none"
    if gaps:
        longest, start = max(gaps)
        gap_text = f"{len(gaps):,}; the longest is {_duration(longest, schema)}"
        gap_text += f", after {schema.format_time(start)}"
    defaults = asdict(DataSettings())
    changed = [f"data.{k}={v}" for k, v in manifest.settings.items() if v != defaults[k]]
    surface = (
        " (on the sphere)" if schema.on_sphere else " (projected)" if schema.projection else ""
    )
    calendar = f", {schema.calendar} calendar" if schema.calendar else ""
    return _table(
        [
            ("Store", store),
            ("Source", f"{', '.join(manifest.source[:3])} (files: {len(manifest.files):,})"),
            ("Settings", "  ".join(changed) or "defaults"),
            ("Domain", nodes),
            ("Extent", extent + surface),
            ("Step", _duration(step, schema) + calendar),
            ("Gaps", gap_text),
        ]
    )


def _duration(length: float, schema: Schema) -> str:
    if schema.calendar is None:
        return f"{length:g} {schema.time_units}".strip()
    units = (("d", 1), ("h", 24), ("min", 1440))
    unit, scale = next((unit for unit in units if length * unit[1] > 0.999), ("s", 86_400))
    return f"{length * scale:.5g} {unit}"


def _splits(manifest: Manifest, level: Level) -> list[str]:
    rows: list[tuple[str, ...]] = [("Split", "Trajectories", "Frames", "Empty", "From", "To")]
    for part in SPLITS:
        used = [(own, own.splits[part]) for own in level.trajectories if own.splits[part]]
        times = np.concatenate([[], *(own.times[frames] for own, frames in used)])
        empty = sum(int((own.observed[frames] == 0).sum()) for own, frames in used)
        ends = [times.min(), times.max()] if used else []
        period = [manifest.schema.format_time(time) for time in ends] or ["-", "-"]
        names = [own.name for own, _ in used]
        shown = ", ".join(names if len(names) < 3 else [names[0], "...", names[-1]])
        count = f"{len(used):,}" + (f" ({shown})" if used and len(level.trajectories) > 1 else "")
        rows.append((part, count, f"{len(times):,}", f"{empty:,}", *period))
    return _table(rows)


def _variables(store: str, manifest: Manifest) -> list[str]:
    schema, figures = manifest.schema, manifest.statistics
    columns = len(schema.variables) + len(schema.forcing)
    observed, possible = np.zeros((3, columns)), np.zeros(3)
    for group in layout.source_groups(manifest.trajectories).values():
        counts = arrays.read(store, f"source/{group.name}/observed")
        for segment in group.segments:
            entry = manifest.trajectories[segment.trajectory]
            parts = entry.splits(segment.frames)
            np.add.at(observed, parts, counts[segment.rows])
            possible += np.bincount(parts, minlength=3) * entry.usable
    missing = [
        " / ".join(
            f"{max(1 - n / of, 0):.1%}" if of else "-" for n, of in zip(own, possible, strict=True)
        )
        for own in observed.T
    ]
    rows = zip(
        [*schema.variables, *schema.forcing, *schema.static],
        ["forecast"] * len(schema.variables)
        + ["forcing"] * len(schema.forcing)
        + ["static"] * len(schema.static),
        (schema.all_units[name] for name in (*schema.variables, *schema.forcing, *schema.static)),
        (f"{mean:.6g}" for mean in (*figures.mean, *figures.forcing_mean, *figures.static_mean)),
        (f"{std:.4g}" for std in (*figures.std, *figures.forcing_std, *figures.static_std)),
        [*missing, *[""] * len(schema.static)],
        strict=True,
    )
    return _table(
        [("Field", "Role", "Units", "Mean", "Std", "Missing (train / val / test)"), *rows]
    )


def _levels(levels: list[Level]) -> list[str]:
    rows: list[tuple[str, ...]] = [
        ("Level", "Nodes", "Cells", "Fixed", "Least angle (min / median)", "xarray group")
    ]
    for level in levels:
        meshes = list(dict.fromkeys(own.mesh for own in level.trajectories))
        measured = [mesh.unrolled for mesh in meshes[:_MESHES_MEASURED]]
        some = ((points, cells[:: len(cells) // _CELLS_MEASURED + 1]) for points, cells in measured)
        angles = np.concatenate([simplices.face_angles(*own).min(1) for own in some])
        counts = ([len(m.points), len(m.cells), m.fixed.any(axis=1).sum()] for m in meshes)
        least = f"{angles.min():.1f} / {np.median(angles):.1f} degrees"
        spans = map(_span, zip(*counts, strict=True))
        rows.append((level.name, *spans, least, level_group(level.name)))
    return _table(list(rows))


def _span(counts: tuple[int, ...]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def verify(store: str, manifest: Manifest) -> int:
    """Return the number of chunks. A lost or corrupt one raises."""
    entries = manifest.trajectories
    sources = [f"source/{name}" for name in layout.source_groups(entries)]
    groups = [*(f"sites/{key}" for key in {entry.nodes_key for entry in entries}), *sources]
    groups += [
        level_group(x, own.name) for own in layout.level_groups(entries) for x in manifest.levels
    ]
    paths = [f"{group}/{key}" for group in sources for key in ("values", "time")]
    for group in groups:
        arrays.read_json(store, group)
        names = [name for name in keys.contents(store, group) if not name.startswith(".")]
        paths += [f"{group}/{name}" for name in names if name != "zarr.json"]
    count = 0
    for path in dict.fromkeys(paths):
        array = Array.open(store, path)
        for position in array.positions():
            array.read_chunk(position)
            count += 1
            log.debug("Verified %d chunks, up to %s", count, path)
    return count
