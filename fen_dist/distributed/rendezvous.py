"""Ray Train's torch backend, with workers that listen only on their node's Ray address.

By default torch's rendezvous store listens on every interface, without authentication, and gloo
takes the address of the host's name, which on many systems is 127.0.1.1.
"""

import ipaddress
import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

_listening: list[socket.socket] = []


@dataclass
class NodeAddressConfig(TorchConfig):
    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        size, address = len(worker_group), worker_group.execute_single(0, _listen)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, rank, size, address, backend_config)
                for rank in range(size)
            ]
        )


def _listen() -> tuple[str, int]:
    host = ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    _listening.append(socket.create_server((host, 0), family=family))
    return host, _listening[-1].getsockname()[1]


def _join(rank: int, size: int, address: tuple[str, int], config: TorchConfig) -> None:
    host = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(x.address == host for x in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            # Between nodes, NCCL knows the fastest network better than Ray does.
            if ipaddress.ip_address(host).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    timeout = timedelta(seconds=config.timeout_s)
    store = dist.TCPStore(
        *address,
        world_size=size,
        is_master=rank == 0,
        timeout=timeout,
        master_listen_fd=_listening.pop().detach() if rank == 0 else None,
    )
    dist.init_process_group(
        config.backend, store=store, rank=rank, world_size=size, timeout=timeout
    )
