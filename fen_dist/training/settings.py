"""The `train.*` keys."""

from dataclasses import dataclass
from typing import Literal

from data_prep.io.errors import require
from data_prep.io.roles import SAME_RESOURCES, SAME_SCORING, Role, setting


@dataclass(frozen=True)
class TrainSettings:
    """How the model is fitted."""

    ROLE = Role.RESULT

    epochs: int | None = setting(None, Role.LENGTH, gt=0, format_1=8)
    """Passes over the training windows. A finished run can be continued with more. Default: 8; for
    `latent_fen`, up to 40 to make 1,500 steps; with `train.max_time`, all that fit in it."""
    seed: int = setting(0, ge=0, lt=2**32)
    """Decides the first weights, the order of windows and dropout."""
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", Role.MACHINE, unsearchable=SAME_RESOURCES
    )
    """`auto` takes a GPU if there is one."""
    workers: int | list[int] | None = setting(None, Role.MACHINE, unsearchable=SAME_RESOURCES)
    """0 trains in this process; N, or [min,max] for elastic training, uses Ray Train. Default: Ray
    Train inside a Ray job or with several GPUs, otherwise 0."""
    worker_cpus: int | None = setting(None, Role.MACHINE, gt=0, unsearchable=SAME_RESOURCES)
    """Threads of this process, or CPUs and threads of each Ray Train worker. Default: an even
    share of the CPUs that are on offer, up to 8."""
    wait_for_nodes: float = setting(0.0, Role.MACHINE, ge=0)
    """Seconds that an autoscaler may take to add the nodes that `train.workers` needs. By default,
    more workers than fit on the present nodes are refused."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", Role.RESCUE, automatic=True
    )
    """The networks' type in training; `auto` is bf16 on GPUs that have it. Scores use fp32."""
    horizon: int | None = setting(None, gt=0, automatic=True)
    """Steps in a window. Default: 10, or what the shortest split allows."""
    first_horizon: int | None = setting(None, gt=0)
    """Train on this many steps at first, and on one more each epoch. Default: the full horizon."""
    long_horizon: int | None = setting(None, ge=0, automatic=True, added=True, format_1=0)
    """Every 16th step trains on windows this long, which keeps forecasts good past
    `train.horizon`; 0 for none. Default: for `latent_fen` four horizons, or half of a shorter
    training split; 0 for the others."""
    batch_size: int | None = setting(None, gt=0, automatic=True)
    """Windows in one optimiser step, over all workers. Default: one for each CPU worker and eight
    for each GPU; more if meshes are tiny or of mixed sizes, fewer if windows are few."""
    patch_nodes: int | None = setting(None, ge=0, automatic=True, added=True, format_1=0)
    """Train and validate on pieces of the mesh of about this many nodes; 0 for whole meshes.
    Default: 1,024 (in 3-D, 4,096), if a training mesh is over eight times as large, and all
    training frames together 500 times."""
    micro_batch_cells: int | None = setting(None, Role.MACHINE, gt=0)
    """Windows share a solve up to this many cells. Default: 8,192 on a CPU, 262,144 on a GPU."""
    windows_per_epoch: int | None = setting(None, gt=0)
    """Shortens an epoch, for large data. Default: all training windows; on patches, at least 512
    batches."""
    val_windows: int | None = setting(None, gt=0, unsearchable=SAME_SCORING)
    """Validates each epoch on this many evenly spread windows. Default: all; on patches, 32."""
    max_time: float | None = setting(None, Role.LENGTH, gt=0)
    """Seconds of training, validation aside. The schedule speeds up to end on time."""
    clock: Literal["wall", "cpu"] = "wall"
    """What those seconds count. `cpu` (all threads of the first worker) keeps budgets comparable
    on a busy machine."""
    loss: Literal["mae", "mse"] = setting("mae", added=True, unsearchable=SAME_SCORING)
    """The error that training lowers, and by which the best epoch is chosen."""
    optimiser: Literal["adam", "soap"] | None = setting(None, automatic=True, added=True)
    """Default: SOAP for `latent_fen`, and Adam for the others."""
    lr: float | None = setting(None, Role.RESCUE, gt=0, automatic=True, format_1=3e-3)
    """The peak learning rate. Default: 0.007 for SOAP, 0.003 for Adam."""
    averaging: float | None = setting(None, ge=0, le=1, automatic=True, added=True)
    """The weights that are validated and kept are a mean over this last share of the steps.
    Default: 0.125 for `latent_fen`, and 0 for the others."""
    schedule: Literal["trapezoid", "constant"] = "trapezoid"
    """`trapezoid` warms up, holds, and falls to zero over the second half of training."""
    clip: float | None = setting(1.0, Role.RESCUE, gt=0)
    """The largest norm of a gradient; null turns clipping off."""
    patience: int | None = setting(10, Role.LENGTH, gt=0)
    """Stop after this many epochs without a better validation loss; null never stops early. Nor
    does a run whose length is `train.max_time` alone."""
    feature_weights: dict[str, float] = setting({}, by_name=True)
    """Weights of the variables in the loss, by name. The default weight is 1."""
    units: Literal["standard", "data"] = "standard"
    """`data` takes the loss and the rates in the data's own units, as the paper does."""
    scale_coordinates: bool = True
    """With `train.units=data`, false leaves the coordinates unscaled too."""
    init_from: str | None = None
    """A run folder or model file whose weights and scaling a new run starts from."""
    checkpoint_seconds: float = setting(300.0, Role.FREE, gt=0)
    """Time between checkpoints within an epoch. Every epoch also ends with one."""
    max_skipped: int = setting(10, Role.FREE, gt=0)
    """The run fails after this many diverged steps in a row."""
    pin_memory: bool = setting(False, Role.EXECUTION)
    """Prefetch into pinned memory, to copy to a GPU asynchronously. No gain has been measured."""

    def __post_init__(self) -> None:
        require(
            not self.patch_nodes or self.patch_nodes >= 64,
            f"train.patch_nodes={self.patch_nodes} leaves no room for a halo. The least is 64.",
        )
        for name, weight in self.feature_weights.items():
            require(weight >= 0, f"train.feature_weights.{name} must not be negative.")
        if isinstance(self.workers, list):
            require(
                len(self.workers) == 2 and 1 <= self.workers[0] <= self.workers[1],
                f"train.workers={self.workers} must be [min,max], with 1 <= min <= max.",
            )
        else:
            require((self.workers or 0) >= 0, f"train.workers={self.workers} is negative.")


@dataclass(frozen=True, kw_only=True)
class ResolvedTrainSettings(TrainSettings):
    """With every automatic choice made."""

    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "bf16", "fp16"]
    optimiser: Literal["adam", "soap"]
    lr: float
    averaging: float
    horizon: int
    long_horizon: int
    batch_size: int
    patch_nodes: int
    micro_batch_cells: int
