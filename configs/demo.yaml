# Simulated dye, carried around an island by a known flow; needs no files
data:
  source: demo
  nodes: 400
  split: [0.6, 0.2, 0.2]
train:
  epochs: 4
