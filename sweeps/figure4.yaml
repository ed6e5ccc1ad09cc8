title: "Figure 4: accuracy against time"
datasets: [diginetica]
settings:
  split.valid_from: random
variants:
  paper: {preset: paper}
  paper, fast trainer:
    preset: paper
    train:
      softmax: sampled
      batch_size: 1024
      epochs: 2
      schedule: linear
      learning_rate: 0.003
      item_learning_rate: 0.3
      l2: 0
  default: {}
