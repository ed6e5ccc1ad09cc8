title: "Table 4: ablations"
datasets: [diginetica, tmall, nowplaying]
preset: paper
settings:
  split.valid_from: random
variants:
  GSLA4Rec: {}
  NotSG: {model.session_graph: false}
  NotNGG: {model.neighbor_graph: false}
  NotGM: {model.forget_gate: false}
  NotMS: {model.slots: 0}
  NotLA: {model.attention: false}
