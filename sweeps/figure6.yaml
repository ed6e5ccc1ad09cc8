title: "Figure 6: embedding size"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
grid:
  model.dim: [20, 40, 100, 160]
