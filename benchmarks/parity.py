"""Weights in the layout of `textbook_fen.py` and of the authors' code, for our FEN."""

import torch


def from_textbook(weights, shape, *, position, periodic):
    """Rename and reorder a `TextbookFEN` state dict, or its gradients, to a `FEN`'s.

    The textbook's inputs are time, centre, offsets and values, vertex by vertex. Ours put what is
    static first, and go feature by feature.
    """
    vertices = shape.space + 1
    sizes = [
        2 * periodic,
        shape.space * position,
        vertices * shape.space,
        vertices * shape.features,
    ]
    time, centre, offsets, values = torch.arange(sum(sizes)).split(sizes)

    def by_feature(index):
        return index.view(vertices, -1).T.flatten()

    columns = torch.cat([centre, by_feature(offsets), time, by_feature(values)])
    last = max(int(key.split(".")[1]) for key in weights)
    ours = {}
    for key, tensor in weights.items():
        term, layer, kind = key.split(".")
        if layer == "0" and kind == "weight":
            tensor = tensor[:, columns]
        if int(layer) == last and term == "free_form":
            tensor = tensor[by_feature(torch.arange(len(tensor)))]
        ours[f"networks.{term}.layers.{int(layer) // 2}.{kind}"] = tensor
    return ours
