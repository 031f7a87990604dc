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
  terms: null
  width: 4
  depth: 1
  context: null
  cell_inputs: null
  conditioning: null
  node_statistics: true
  memory_stages: null
  shared_network: null
  boundary: open
  resolution: null
  velocity_unit: null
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
  memory_gb: null
  compile: false
train:
  epochs: 6
  seed: 0
  device: cpu
  workers: null
  worker_cpus: null
  wait_for_nodes: 0.0
  precision: auto
  horizon: 3
  first_horizon: null
  batch_size: 2
  micro_batch_cells: null
  windows_per_epoch: null
  val_windows: null
  max_time: null
  clock: wall
  lr: 0.02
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
  dir: sweep
wandb:
  mode: disabled
  project: fen_dist
  entity: null
  group: null
  name: null
describe:
  plot: null
tune:
  space:
    train:
      lr:
      - 0.02
      - 0.01
      - 0.005
  search: grid
  trials: null
  max_time: null
  scheduler: none
  grace: 1
  reduction: 3
  concurrent: 1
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
