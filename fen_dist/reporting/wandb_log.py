"""A training run in Weights & Biases. Once training has begun, no failure of W&B ends it."""

import io
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from data_prep.io import files
from data_prep.io.errors import UserError, require
from data_prep.io.urls import without_secrets
from fen_dist.reporting.settings import WandbSettings
from fen_dist.training.events import Callback
from fen_dist.training.state import Progress

log = logging.getLogger(__name__)

SECONDS_TO_CONNECT = 30
SECONDS_TO_UPLOAD = 120


def require_key(settings: WandbSettings) -> None:
    """Refuse to go online without credentials. This sends nothing."""
    if settings.mode != "online":
        return
    wandb = _client()
    from wandb.sdk.lib import wbauth

    # `wandb.login` would obey WANDB_MODE over our setting, and rewrite the user's settings file.
    host = wandb.setup().settings.base_url
    try:
        found = wbauth.authenticate_session(
            host=host, source="fen_dist", prompt=False, update_session=False
        )
    except wandb.errors.AuthenticationError as error:
        raise UserError(f"The W&B key cannot be used: {error}") from None
    require(
        found,
        "wandb.mode=online needs an API key on every machine that trains. Run `wandb login` or "
        "set WANDB_API_KEY there, or keep wandb.mode=offline and upload later with `wandb sync`.",
    )


class WandbLog(Callback):
    """Logs a row an epoch, with the epoch as its step. Until it is opened, it does nothing."""

    def __init__(self) -> None:
        self.run: Any = None

    def open(
        self, settings: WandbSettings, run_id: str, folder: Path, config: dict[str, Any]
    ) -> None:
        """Begin or continue the run `run_id`, whose files go to `folder`/wandb."""
        require_key(settings)
        wandb = _client()

        def start(mode: str) -> Any:
            return wandb.init(
                id=run_id,
                resume="allow" if mode == "online" else None,
                mode=mode,
                dir=folder,
                project=settings.project,
                entity=settings.entity,
                group=settings.group,
                name=settings.name,
                job_type="train",
                config=without_secrets(config),
                reinit="create_new",
                settings=wandb.Settings(
                    silent=True,
                    # The command line, the console and the git remote may all hold secrets.
                    console="off",
                    disable_git=True,
                    x_disable_meta=True,
                    x_save_requirements=False,
                    x_disable_stats=mode != "online",
                    x_transaction_log_flush_interval=1.0,
                    init_timeout=SECONDS_TO_CONNECT,
                    finish_timeout=SECONDS_TO_UPLOAD,
                ),
            )

        with self._guarded():
            folder.mkdir(parents=True, exist_ok=True)
            try:
                self.run = start(settings.mode)
            except wandb.errors.CommError as error:
                log.warning("W&B cannot be used online (%s), so this run is kept offline.", error)
                wandb.teardown()  # The service would hold on to the run's id.
                self.run = start("offline")
            self.run.define_metric("*", step_metric="epoch")
            if not self.run.offline:
                log.info("W&B: %s", self.run.url)

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        if self.run:
            with self._guarded():
                row = _row(record) | _usage(record)
                self.run.log(row, step=record["epoch"], commit=True)

    def summarise(self, results: Mapping[str, Any], picture: Callable[[], bytes] | None) -> None:
        """Add final figures and a PNG. They take no step, which a longer run would need again."""
        if self.run:
            with self._guarded():
                self.run.summary.update(_flat(results))
                if picture:
                    from PIL import Image

                    self.run.summary["forecast"] = _client().Image(
                        Image.open(io.BytesIO(picture()))
                    )

    def add_model(self, url: str) -> None:
        if self.run:
            with self._guarded():
                # W&B would stage its own copy in the home folder, where it outlives the run.
                copy = Path(self.run.dir).parent / url.rpartition("/")[2]
                copy.write_bytes(files.read(url))
                artifact = _client().Artifact(f"model-{self.run.id}", type="model")
                artifact.add_file(str(copy), policy="immutable", skip_cache=True)
                self.run.log_artifact(artifact, aliases=["best"])

    def close(self, *, failed: bool) -> None:
        if self.run:
            with self._guarded():
                self.run.finish(exit_code=int(failed))
                # Ray kills a worker's children before W&B's exit hook can stop its service, and
                # the hook then prints a traceback. A run of the caller's own still needs it.
                if _client().run is None:
                    _client().teardown()
        self.run = None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning(
                "W&B failed (%s: %s). The run goes on without it.", type(error).__name__, error
            )
            self.run = None
            # The next run in this process then starts a service of its own.
            with suppress(Exception):
                _client().teardown()


def _client() -> Any:
    # Without this, the client sends crash reports and usage figures even when it is offline.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


def _row(record: Mapping[str, Any]) -> dict[str, Any]:
    """A line of history under W&B's headings: `val_mae` becomes `val/mae`, `nfe` `train/nfe`."""
    row = {"epoch": record["epoch"]}
    for key, value in _flat(record).items():
        if key != "epoch":
            heading = "val" if key.startswith("val_") else "train"
            row[f"{heading}/{key.removeprefix(heading + '_')}"] = value
    return row


def _usage(record: Mapping[str, Any]) -> dict[str, float]:
    usage = {"memory/process_gb": psutil.Process().memory_info().rss / 1e9}
    if record["seconds"]:
        usage["train/windows_per_second"] = record["windows"] / record["seconds"]
    if torch.cuda.is_initialized():
        usage["memory/gpu_peak_gb"] = torch.cuda.max_memory_allocated() / 1e9
    return usage


def _flat(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{key}/")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat
