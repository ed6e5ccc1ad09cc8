title: "The number of neighbours, and their threshold"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
grid:
  neighbors.top: [5, 100]
  neighbors.threshold: [0, 0.2, 0.5]
