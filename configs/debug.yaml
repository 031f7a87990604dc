# A few steps in this process, in fp32 and with plain autograd: breakpoints work
model:
  tuned: false
solver:
  gradient: direct
train:
  workers: 0
  precision: fp32
  epochs: 1
  batch_size: 1
  windows_per_epoch: 4
  val_windows: 2
