# The paper's T-FEN and recipe: dopri5 at 1e-6, a constant learning rate, the loss in the data's units
model:
  name: tfen
solver:
  method: dopri5
  rtol: 1.0e-6
  atol: 1.0e-6
train:
  epochs: 20
  horizon: 10
  first_horizon: 3
  batch_size: 1
  lr: 1.0e-3
  schedule: constant
  clip: null
  patience: null
  precision: fp32
  units: data
