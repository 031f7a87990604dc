"""Mixed precision: the caller's `torch.autocast` sets the networks' type, and nothing else's."""

import torch

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


def current_precision(device: torch.device) -> str:
    """The precision that the surrounding `torch.autocast` asks for."""
    if not torch.is_autocast_enabled(device.type):
        return "fp32"
    return {dtype: name for name, dtype in DTYPES.items()}[torch.get_autocast_dtype(device.type)]
