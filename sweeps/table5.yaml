title: "Table 5: aggregation"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
grid:
  model.aggregation: [sum, mean, concat]
