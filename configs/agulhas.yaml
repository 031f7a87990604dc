# A year of GlobCurrent surface currents off South Africa; set data.source to the daily files
data:
  variables: [eastward_eulerian_current_velocity, northward_eulerian_current_velocity]
  nodes: 1000
  split: ["2002-09-02", "2002-11-02"]  # 244, 61 and 61 days
