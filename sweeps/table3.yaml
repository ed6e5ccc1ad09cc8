title: "Table 3: accuracy"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
