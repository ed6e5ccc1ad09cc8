title: "Figure 7: accuracy by session length"
datasets: [diginetica, tmall]
preset: paper
settings:
  split.valid_from: random
# Every report breaks accuracy down by length. The paper credits the gated slots on long sessions.
variants:
  GSLA4Rec: {}
  NotGM: {model.forget_gate: false}
  NotLA: {model.attention: false}
