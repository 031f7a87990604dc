"""The continuous-time message passing network of Iakovlev, Heinonen and Lähdesmäki (2021)."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs
from fen_dist.models.base import ContinuousModel
from fen_dist.models.baselines.exogenous import ExogenousInputs
from fen_dist.models.baselines.graphs import mesh_edges
from fen_dist.models.fast_mlp.mlp import MLP
from fen_dist.solver.rate import Rate, RatePart

MESSAGE = 40
EDGES_IN_A_BLOCK = {"cpu": 16_384, "cuda": 2**20}


class CTMPNN(ContinuousModel):
    """du_i/dt = update(u_i, mean over the neighbours j of message(u_i, u_j - u_i, x_j - x_i)).

    Both networks also read the `ExogenousInputs` at node i, and its frames before the start.
    """

    default_name = "ct_mpnn"

    def build(self) -> None:
        shape, s = self.shape, self.settings
        node = sum(ExogenousInputs.rows(shape, s)) + self.context * shape.features
        # Only the rate starts at zero; messages that did too would hold back learning.
        edge = node + shape.space + shape.features
        self.message = MLP(edge, MESSAGE, s.width, s.depth, zero=False)
        self.update = MLP(node + MESSAGE, shape.features, s.width, s.depth)

    def bind(self, inputs: Inputs) -> Rate:
        exogenous, nodes = ExogenousInputs(inputs, self.settings), inputs.mesh.n_nodes
        receivers, senders = mesh_edges(inputs.mesh)
        count = math.ceil(len(senders) / EDGES_IN_A_BLOCK[senders.device.type])
        parts = []
        for first, last in pairwise(np.linspace(0, nodes, count + 1).astype(int).tolist()):
            edges = (receivers >= first) & (receivers < last)
            parts.append(
                self._part(exogenous, slice(first, last), receivers[edges], senders[edges])
            )
        scale = self.rate_scale(inputs)
        return Rate(parts, lambda t, u, rates: scale * rates)

    def _part(
        self, exogenous: ExogenousInputs, block: slice, receivers: Tensor, senders: Tensor
    ) -> RatePart:
        """The rates of a block of nodes, from all the edges that end there."""
        inputs, points, tuned = exogenous.inputs, exogenous.inputs.mesh.points, self.settings.tuned
        constant = torch.cat([exogenous.constant, inputs.frames[:-1].flatten(0, 1)])
        offsets = inputs.mesh.between(receivers, senders)
        message = self.message.bind(torch.cat([constant[:, receivers], offsets]), tuned=tuned)
        update = self.update.bind(constant[:, block], tuned=tuned)
        local = (receivers - block.start).expand(MESSAGE, -1)
        degree = local[0].bincount().to(points.dtype)

        def rate(t: Tensor, u: Tensor) -> Tensor:
            node = torch.cat([u, exogenous.varying(t)])
            here = node.gather(1, receivers.expand(len(node), -1))
            there = u.gather(1, senders.expand(len(u), -1))
            messages = message(torch.cat([here, there - here[: len(u)]]))
            mean = u.new_zeros(MESSAGE, len(degree)).scatter_add_(1, local, messages) / degree
            rates = update(torch.cat([node[:, block], mean]))
            return nn.functional.pad(rates, (block.start, u.shape[1] - block.stop))

        activations = message.activation_bytes + update.activation_bytes
        return RatePart(rate, [*message.weights, *update.weights], activations, self.settings.tuned)
