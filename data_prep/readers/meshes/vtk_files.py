"""VTK's own formats, through the VTK library."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

from data_prep.io.errors import reading
from data_prep.readers.meshes.frame import MeshFrame
from data_prep.readers.meshes.vtk_grids import joined_frame


def times(path: str) -> np.ndarray | None:
    files = _series(path)
    return None if files is None else np.array(list(files))


def frames(path: str, numbers: Iterable[int]) -> Iterator[MeshFrame]:
    files = list((_series(path) or {0: [Path(path)]}).values())
    for number in numbers:
        yield joined_frame([_read(file) for file in files[number]], path)


def _series(path: str) -> dict[float, list[Path]] | None:
    """Return each time's files, if this file lists others."""
    suffix, found = Path(path).suffix.lower(), dict[float, list[Path]]()
    if suffix == ".series":
        entries = [(x["time"], x["name"]) for x in json.loads(Path(path).read_bytes())["files"]]
    elif suffix == ".pvd":
        listed = enumerate(ElementTree.parse(path).getroot().iter("DataSet"))
        entries = [(x.get("timestep", index), x.attrib["file"]) for index, x in listed]
    else:
        return None
    for time, name in entries:
        found.setdefault(float(time), []).append(Path(path).parent / name)
    return found


@contextmanager
def _errors_of(path: str) -> Iterator[None]:
    """VTK prints its errors and carries on with half a mesh. Raise them."""
    before, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(window)
    with reading(path):
        try:
            yield
        finally:
            vtkOutputWindow.SetInstance(before)
        if "error" in (text := window.GetOutput()).lower():
            cause = re.sub(r"^vtk\w+ \(\w+\): ", "", [*text.strip().splitlines(), ""][1])
            with Path(path).open("rb") as file:
                is_xml = file.read(1) == b"<"
                file.seek(max(Path(path).stat().st_size - 100, 0))
                cut_off = is_xml and b"</VTKFile>" not in file.read()
            raise (EOFError if cut_off else ValueError)(cause)


def _read(path: Path) -> Any:
    reader: Any = vtkXMLGenericDataObjectReader()
    if path.suffix.lower() == ".vtk":
        reader = vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    with _errors_of(str(path)):
        reader.SetFileName(str(path))
        reader.Update()
    return reader.GetOutputDataObject(0)
