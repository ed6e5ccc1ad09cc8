title: "Figure 5: dropout"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
grid:
  model.dropout: [0, 0.2, 0.3, 0.5, 0.8]
