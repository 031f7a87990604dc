"""What the workers compute on."""

from dataclasses import dataclass
from typing import Literal, Self

import psutil
import torch

from data_prep.io.errors import UserError, require
from fen_dist.training.settings import TrainSettings

MOST_CPUS = 8
"""For one process by default, so that a few do not take the whole of a large machine or cluster."""


@dataclass(frozen=True)
class Hardware:
    device: Literal["cpu", "cuda"] = "cpu"
    bf16: bool = False
    """Whether bf16 is known to be fast. On CPUs without it, it is 30 times slower than fp32."""
    activations_gb: float = 1.0
    """The memory that a solve may fill with activations."""

    @classmethod
    def here(cls, device: str = "auto") -> Self:
        """This process's hardware, for the setting `train.device`."""
        # Torch counts GPUs by asking the driver, even one that is too old for it to use.
        if device != "cpu" and torch.cuda.device_count():
            _require_usable_gpu()
        if device == "cpu" or not torch.cuda.is_available():
            require(
                device != "cuda",
                "train.device=cuda, but torch sees no GPU. Check the driver and torch's build, "
                "or set train.device=cpu.",
            )
            share = psutil.virtual_memory().total / (psutil.cpu_count() or 1)
            return cls(activations_gb=min(4.0, max(0.1, round(0.4 * share / 1e9, 1))))
        free, _ = torch.cuda.mem_get_info()
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return cls("cuda", bf16, max(0.1, round(0.4 * free / 1e9, 1)))


def _require_usable_gpu() -> None:
    try:
        torch.cuda.init()
    except RuntimeError as error:
        raise UserError(
            f"This machine has a GPU, but torch {torch.__version__} cannot use it: {error}\n"
            "Update NVIDIA's driver, install a build of torch for an older CUDA, or set "
            "train.device=cpu."
        ) from None


def use_this_machine(train: TrainSettings) -> Hardware:
    """Set this process's threads, and return its hardware."""
    from dask.system import CPU_COUNT

    # Torch's own count ignores a container's CPU quota; threads then wait for each other.
    torch.set_num_threads(train.worker_cpus or min(torch.get_num_threads(), CPU_COUNT, MOST_CPUS))
    return Hardware.here(train.device)
