"""The `wandb.*` keys."""

from dataclasses import dataclass
from typing import Literal

from data_prep.io.errors import require
from data_prep.io.roles import Role


@dataclass(frozen=True)
class WandbSettings:
    """Logging to Weights & Biases. The API key is no setting: W&B finds it for itself."""

    ROLE = Role.OUTPUT

    mode: Literal["offline", "online", "disabled"] = "offline"
    """`offline` only writes to `wandb/` in the run's folder, for `wandb sync` to upload later."""
    project: str = "fen_dist"
    """The W&B project."""
    entity: str | None = None
    """The W&B team. Default: your account's."""
    group: str | None = None
    """Runs of one group are shown together. Default: none, or in a sweep its folder's name."""
    name: str | None = None
    """The run's name, to which a trial adds its number. Default: the folder's name."""

    def __post_init__(self) -> None:
        require(
            0 < len(self.project) <= 128 and not set(self.project) & set("/\\#?%:"),
            f"wandb.project={self.project} must have 1 to 128 characters, and none of / \\ # ? % :",
        )
