"""A process group whose workers listen only on their node's Ray address.

In Ray Train's own, torch's store listens on every interface, without authentication, and gloo takes
the address of the host's name, which on many systems is 127.0.1.1.
"""

import ipaddress
import os
import socket
from typing import Any

import psutil
import ray.train
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig


class LeftToTheWorkers(TorchConfig):
    """Ray's torch backend, except that the workers form their group by `join_process_group`."""

    @property
    def backend_cls(self) -> type:
        class Backend(super().backend_cls):  # type: ignore[misc]
            def on_start(self, *_: Any) -> None:
                pass

        return Backend


def join_process_group(backend: str) -> None:
    # As in Ray Train's own start: a collective that fails ends the worker, where it would hang.
    if "TORCH_NCCL_BLOCKING_WAIT" not in os.environ:
        os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
    context, host = ray.train.get_context(), ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(x.address == host for x in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            # Between nodes, NCCL knows the fastest network better than Ray does.
            if ipaddress.ip_address(host).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    rank, size, timeout = (
        context.get_world_rank(),
        context.get_world_size(),
        dist.default_pg_timeout,
    )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as server:
        address = broadcast_from_rank_zero(server.getsockname()[:2])
        own = server.detach() if rank == 0 else None
    store = dist.TCPStore(address[0], address[1], size, rank == 0, timeout, master_listen_fd=own)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
