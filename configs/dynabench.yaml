# DynaBench's protocol, for any of its six systems; benchmarks/dynabench.py makes the stores
model:
  context: 8
  position: false
  width: 64
  dropout: 0
  smoothness: 0
  pooling: true  # each frame is normalised as a whole
solver:
  method: heun3
train:
  loss: mse
  lr: 5.0e-3
  horizon: 16
  first_horizon: 2
  long_horizon: 0
  windows_per_epoch: 500
  val_windows: 32
