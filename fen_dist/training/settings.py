"""The `train.*` keys."""

from dataclasses import dataclass, field
from typing import Literal

from data_prep.errors import require, require_positive


@dataclass(frozen=True)
class TrainSettings:
    """How the model is fitted."""

    epochs: int = 8
    """Passes over the training windows. A finished run can be continued with more."""
    seed: int = 0
    """Decides the first weights, the order of windows and dropout."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one."""
    workers: int | list[int] | None = None
    """0 trains in this process; N, or [min,max] for elastic training, uses Ray Train. Default: Ray
    Train inside a Ray job or with several GPUs, otherwise 0."""
    worker_cpus: int | None = None
    """Threads of this process, or CPUs and threads of each Ray Train worker. Default: an even
    share of the CPUs that are on offer, up to 8."""
    wait_for_nodes: float = 0.0
    """Seconds that an autoscaler may take to add the nodes that `train.workers` needs. By default,
    more workers than fit on the present nodes are refused."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """The networks' type in training; `auto` is bf16 on GPUs that have it. Scores use fp32."""
    horizon: int | None = None
    """Steps in a window. Default: 10, or what the shortest split allows."""
    first_horizon: int | None = None
    """Train on this many steps at first, and on one more each epoch. Default: the full horizon."""
    batch_size: int | None = None
    """Windows in one optimiser step, over all workers. Default: one for each CPU worker and eight
    for each GPU; more if meshes are tiny or of mixed sizes, fewer if windows are few."""
    micro_batch_cells: int | None = None
    """Windows share a solve up to this many cells. Default: 8,192 on a CPU, 262,144 on a GPU."""
    windows_per_epoch: int | None = None
    """Shortens an epoch, for large data. Default: all training windows."""
    val_windows: int | None = None
    """Validates each epoch on this many evenly spread windows. Final scores use all of them."""
    max_time: float | None = None
    """Seconds of training, validation aside. The schedule speeds up to end on time."""
    clock: Literal["wall", "cpu"] = "wall"
    """What those seconds count. `cpu` (all threads of the first worker) keeps budgets comparable
    on a busy machine."""
    lr: float = 3e-3
    """Adam's peak learning rate."""
    schedule: Literal["trapezoid", "constant"] = "trapezoid"
    """`trapezoid` warms up, holds, and falls to zero over the second half of training."""
    clip: float | None = 1.0
    """The largest norm of a gradient; null turns clipping off."""
    patience: int | None = 10
    """Stop after this many epochs without a better validation loss; null never stops early."""
    feature_weights: dict[str, float] = field(default_factory=dict)
    """Weights of the variables in the loss, by name. The default weight is 1."""
    units: Literal["standard", "data"] = "standard"
    """`data` takes the loss and the rates in the data's own units, as the paper does."""
    scale_coordinates: bool = True
    """With `train.units=data`, false leaves the coordinates unscaled too."""
    init_from: str | None = None
    """A run folder or model file whose weights and scaling a new run starts from."""
    checkpoint_seconds: float = 300.0
    """Time between checkpoints within an epoch. Every epoch also ends with one."""
    max_skipped: int = 10
    """The run fails after this many diverged steps in a row."""
    pin_memory: bool = False
    """Prefetch into pinned memory and copy to the GPU asynchronously (not yet verified on one)."""

    def __post_init__(self) -> None:
        require_positive(
            self,
            "train",
            *("epochs", "horizon", "first_horizon", "batch_size", "micro_batch_cells"),
            *("windows_per_epoch", "val_windows", "max_time", "lr", "clip", "patience"),
            *("checkpoint_seconds", "max_skipped", "worker_cpus"),
        )
        require(self.wait_for_nodes >= 0, "train.wait_for_nodes must not be negative.")
        require(0 <= self.seed < 2**32, f"train.seed must be from 0 to 2^32 - 1, not {self.seed}.")
        for name, weight in self.feature_weights.items():
            require(weight >= 0, f"train.feature_weights.{name} must not be negative.")
        if isinstance(self.workers, list):
            require(
                len(self.workers) == 2 and 1 <= self.workers[0] <= self.workers[1],
                f"train.workers={self.workers} must be [min,max], with 1 <= min <= max.",
            )
        else:
            require((self.workers or 0) >= 0, f"train.workers={self.workers} is negative.")
