"""The other files that a file refers to. They are fetched and watched for changes with it."""

import json
import posixpath
from pathlib import Path
from xml.etree import ElementTree


def companions(path: str) -> list[str]:
    """Return their paths, relative to the file's folder."""
    suffix = Path(path).suffix.lower()
    if suffix.startswith(".tfrecord"):
        return ["meta.json"]
    if suffix == ".series":
        found = [entry["name"] for entry in json.loads(Path(path).read_bytes())["files"]]
    elif suffix.startswith(".pvt") or suffix in (".pvd", ".vtm", ".xdmf", ".xmf"):
        root = ElementTree.parse(path).getroot()
        found = [element.get("file", "") for element in root.iter("DataSet")]
        found += [element.attrib["Source"] for element in root.iter("Piece")]
        found += [
            (element.text or "").strip().partition(":")[0]
            for element in root.iter("DataItem")
            if element.get("Format") == "HDF"
        ]
    else:
        return []
    found = list(dict.fromkeys(filter(None, found)))
    nested = [
        posixpath.join(posixpath.dirname(name), inner)
        for name in found
        if suffix in (".pvd", ".series")
        and (Path(path).parent / name).is_file()
        and not name.endswith(suffix)
        for inner in companions(str(Path(path).parent / name))
    ]
    return found + nested
