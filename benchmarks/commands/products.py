"""The floating-point operations in a run's matrix products, from one counted window."""

from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from data_prep.store.reading import open_level
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.runs.folder import RunFolder


@dataclass(frozen=True)
class Products:
    """Of a run's last model. Windows that took other numbers of evaluations count in proportion."""

    folder: RunFolder

    def of_windows(self, count, evaluations=None, *, train=False):
        saved = SavedModel.load(self.folder.url)
        level = open_level(self.folder.settings().data.store, self._level)
        loader = saved.loader()
        inputs = loader.inputs([loader.window(level.trajectories[0], 0, saved.horizon)])
        with torch.set_grad_enabled(False), FlopCounterMode(display=False) as counter:
            counted = saved.model.train(train)(inputs).evaluations
        share = evaluations / counted if evaluations else 1
        # A backward pass has two products for each of the forward pass.
        return count * share * counter.get_total_flops() * (3 if train else 1)

    def of_training(self):
        return sum(
            self.of_windows(epoch["windows"], epoch["nfe"], train=True)
            for epoch in self.folder.history()
        )

    def of_scores(self, *splits):
        metrics = self.folder.read_json("metrics.json")
        return sum(self.of_windows(metrics[x]["windows"], metrics[x]["nfe"]) for x in splits)

    @property
    def _level(self):
        return self.folder.read_json("data.json")["level"]
