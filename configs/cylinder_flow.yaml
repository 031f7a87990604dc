# The paper's CylinderFlow, each trajectory on its own mesh; downloads 16 GB unless data.source is set
data:
  source: https://storage.googleapis.com/dm-meshgraphnets/cylinder_flow/
  reader: tfrecord
  variables: [velocity, pressure]
  fixed:
    velocity: {node_type: [4, 6]}  # inflow and wall
  split: [[train/0..99], [valid/*], [test/*]]
model:
  position: false
  period: null
train:
  scale_coordinates: false
