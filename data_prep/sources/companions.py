"""The other files that a file refers to. They are fetched and watched for changes with it."""

from pathlib import Path
from xml.etree import ElementTree


def companions(path: str) -> list[str]:
    """Return their paths, relative to the file's folder."""
    suffix = Path(path).suffix.lower()
    if suffix.startswith(".tfrecord"):
        return ["meta.json"]
    if suffix not in (".pvd", ".pvtu", ".xdmf", ".xmf"):
        return []
    root = ElementTree.parse(path).getroot()
    found = [element.attrib["file"] for element in root.iter("DataSet")]
    found += [element.attrib["Source"] for element in root.iter("Piece")]
    found += [
        (element.text or "").strip().partition(":")[0]
        for element in root.iter("DataItem")
        if element.get("Format") == "HDF"
    ]
    return list(dict.fromkeys(found))
