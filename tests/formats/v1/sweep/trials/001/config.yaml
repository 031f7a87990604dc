data:
  source: null
  store: wave.zarr
  variables: null
  inputs: []
  select: {}
  nodes: 1.0
  sampler: farthest
  seed: 0
  split:
  - 0.7
  - 0.15
  - 0.15
  region: null
  frame_stride: 1
  dt: null
  fixed: null
  daily: []
  land: true
  reader: auto
  coordinates: null
  geographic: null
  time: null
  trajectories: auto
  station_column: null
  station_table: null
  missing: []
  date_format: null
  decimal: null
  encoding: utf-8-sig
  cache: null
dask:
  address: null
  workers: null
model:
  name: tfen
  terms:
  - free_form
  - transport
  width: 4
  depth: 1
  context: 1
  cell_inputs: vertices
  conditioning: []
  node_statistics: true
  memory_stages: 0
  shared_network: false
  boundary: open
  resolution: 0.37382
  velocity_unit: 0.11215
  horizon: null
  position: true
  period: null
  prescribed: false
  tuned: true
  node_sum: torch
solver:
  method: bosh3
  rtol: 0.01
  atol: 0.01
  step_size: 1.0
  eval_tolerance: 0.0001
  max_evaluations: 2000
  gradient: auto
  memory_gb: 4.0
  compile: false
train:
  epochs: 6
  seed: 0
  device: cpu
  workers: 0
  worker_cpus: null
  wait_for_nodes: 0.0
  precision: fp32
  horizon: 3
  first_horizon: null
  batch_size: 2
  micro_batch_cells: 8192
  windows_per_epoch: null
  val_windows: null
  max_time: null
  clock: wall
  lr: 0.01
  schedule: trapezoid
  clip: 1.0
  patience: null
  feature_weights: {}
  units: standard
  scale_coordinates: true
  init_from: null
  checkpoint_seconds: 300.0
  max_skipped: 10
  pin_memory: false
run:
  dir: sweep/trials/001
wandb:
  mode: disabled
  project: fen_dist
  entity: null
  group: sweep
  name: sweep-001
describe:
  plot: null
tune:
  space: {}
  search: optuna
  trials: null
  max_time: null
  scheduler: asha
  grace: 1
  reduction: 3
  concurrent: null
  gpus: 1.0
  seed: 0
evaluate:
  nodes: []
  horizon: null
  split: test
  windows: null
  runs: []
forecast:
  model: null
  source: null
  trajectory: null
  start: null
  steps: null
  times: null
  nodes: null
  at: mesh
  output: null
