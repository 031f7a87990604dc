# The paper's Black Sea currents and temperature; set data.source to the Copernicus files
data:
  variables: [uo, vo, thetao]
  select: {depth: 12.54}
  nodes: 1000
  sampler: kmedoids
  split: ["2018-01-01", "2019-01-01"]
  daily: [thetao]
model:
  position: true
  period: year
