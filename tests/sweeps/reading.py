"""Reads back what a sweep and W&B wrote, W&B's files with W&B's own reader."""

import csv
import json
import subprocess
import sys
from pathlib import Path


def trials(sweep):
    with (Path(sweep) / "trials.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def lines(run):
    return [json.loads(x) for x in (Path(run) / "history.jsonl").read_text().splitlines()]


def sessions(run):
    """W&B's folders of a run, one for each time that it was started, the oldest first."""
    return sorted(Path(run).glob("wandb/offline-run-*"))


def leet(command, session, *options):
    arguments = [sys.executable, "-m", "wandb", "leet", command, str(session), *options]
    return json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)


def logged(session):
    return leet("history", session, "--keys", "*", "--limit", "1000")


def assert_same_history(rows, records):
    assert [row["_step"] for row in rows] == [record["epoch"] for record in records]
    for row, record in zip(rows, records, strict=True):
        assert row["epoch"] == record["epoch"]
        assert row["train/loss"] == record["train_loss"]
        assert row["val/mae"] == record["val_mae"]
        assert row["val/mae_by_feature/u"] == record["val_mae_by_feature"]["u"]
        for key in ("nfe", "seconds", "windows", "rejected_steps", "skipped_steps"):
            assert row[f"train/{key}"] == record[key]
        assert row["train/windows_per_second"] == record["windows"] / record["seconds"]
        assert row["memory/process_gb"] > 0.05
