"""Ray Train and Ray Tune."""
