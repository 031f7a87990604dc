# The paper's ScalarFlow smoke plumes; set data.source to the folder of sim_*.tar archives
data:
  reader: scalar_flow
  variables: [velocity, density]
  region: [0.2, 0.8, 0.0, 1.4]
  nodes: 1000
  sampler: kmedoids
  split: [[sim_0..63], [sim_64..83], [sim_84..103]]
model:
  position: true
  period: null
