"""The ways in which training ends early."""


class TrainingFailed(Exception):
    """Training cannot go on, and would fail in the same way if it were tried again."""


class TrainingDiverged(TrainingFailed):
    """The learned dynamics cannot be solved."""


class TrainingInterrupted(Exception):
    """Training stopped on request, after writing a checkpoint."""
