"""The largest inputs that are accepted. Each is checked before the work that it would make slow."""

from data_prep.io.errors import require

MAX_SOURCE_NODES = 50_000_000
MAX_MESH_NODES = 5_000_000
MAX_FRAMES = 10_000_000
MAX_FILES = 1_000_000
MAX_RECORD_BYTES = 2**31 - 1
MAX_TABLE_VALUES = 1_000_000_000
MAX_FRAMES_BETWEEN_REPORTS = 20


def check(count: int, limit: int, what: str, advice: str) -> None:
    require(count <= limit, f"{count:,} {what} are more than the limit of {limit:,}. {advice}")
