title: "Table 6: memory slots"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
grid:
  model.slots: [0, 1, 2, 3, 4, 5]
