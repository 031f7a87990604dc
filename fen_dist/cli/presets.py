"""The YAML presets that come with the package."""

from pathlib import Path


def presets() -> dict[str, Path]:
    """Each preset's file, by name. A wheel holds them in the package, a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    folders = (package / "configs", package.parent / "configs")
    folder = next(folder for folder in folders if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summary(preset: Path) -> str:
    """The comment on its first line."""
    return preset.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
