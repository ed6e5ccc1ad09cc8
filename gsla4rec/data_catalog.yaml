# The datasets that `gsla4rec prepare NAME` knows, and the tables that it writes.
#
# An entry holds any settings section. Paths are relative to the catalog file; in this built-in
# catalog they are relative to the working directory. The `presets` of a built-in entry also apply
# to a dataset of the same name in another catalog.

datasets:
  demo:
    description: Synthetic clicks in a made-up shop, generated from a seed. They are not real data.
    synthetic: {sessions: 12000, items: 1000, seed: 0}

  diginetica:
    description: Product views of CIKM Cup 2016, cleaned and split as in the literature.
    source:
      path: train-item-views.csv
      session: sessionId
      item: itemId
      time: eventdate
      order: timeframe
      download: It is in the training data of CIKM Cup 2016, Track 2 (https://competitions.codalab.org/competitions/11161).
    clean: {recipe: literature}
    split: {test: 7d}

  tmall:
    description: The IJCAI-15 shopping log up to session 120000, cleaned and split as in the literature.
    source:
      path: dataset15.csv
      session: SessionId
      item: ItemId
      time: Time
      where: SessionId <= 120000
      download: It is the session-rec project's extract (https://github.com/rn5l/session-rec) of the IJCAI-15 data (https://tianchi.aliyun.com/dataset/42).
    clean: {recipe: literature, max_session_length: 40}
    split: {test: 100s}
    presets:
      paper: {train.batch_size: 300, model.dropout: 0.2}

  nowplaying:
    description: Listening events of Zangerle et al., cleaned and split as in the literature.
    source:
      path: nowplaying.csv
      session: SessionId
      item: ItemId
      time: Time
      download: It is among the datasets of the session-rec project (https://github.com/rn5l/session-rec).
    clean: {recipe: literature, max_session_length: 30}
    split: {test: 60d}
    presets:
      paper: {model.dropout: 0.5}

  yoochoose:
    description: Clicks of the RecSys Challenge 2015. The last day is the test period.
    source:
      path: yoochoose-clicks.dat
      columns: [session, time, item, category]
      download: It is in the RecSys Challenge 2015 data (https://www.kaggle.com/datasets/chadgostopp/recsys-challenge-2015).
    split: {test: 1d, valid: 1d}

  retailrocket:
    description: Product views in a shop, cut into sessions at pauses of 30 minutes.
    source:
      path: events.csv
      user: visitorid
      item: itemid
      time: timestamp
      where: "event = 'view'"
      download: It is in the Retailrocket dataset (https://www.kaggle.com/datasets/retailrocket/ecommerce-dataset).
    split: {test: 7d, valid: 7d}

  otto:
    description: Clicks in the OTTO shop and app.
    source:
      path: otto-recsys-train.jsonl
      unnest: events
      session: session
      item: events.aid
      time: events.ts
      where: "events.type = 'clicks'"
      download: It is in the OTTO session dataset (https://github.com/otto-de/recsys-dataset).

tables:
  events:
    grain: raw event kept
    columns:
      session: The raw session id, or USER#N for a user's Nth session
      item: The raw item id
      time: UTC, in nanoseconds; null if the source has none
      order: The source's order of clicks inside a session, as a decimal; null if it has none
      row: The event's position in its Parquet file, from 0

  rejects:
    grain: raw row that cannot be used
    columns:
      file: The input's name, below the folder that was given
      line: The line in a text file, or else the row, from 1
      reason: Why it cannot be used
      session: The session or user id as found
      item: The item id as found
      time: The time as found
      order: The order as found
      text: The whole line, if it cannot be split into columns

  item_counts:
    grain: item in the log
    columns:
      item: The raw item id
      clicks: The clicks that count towards clean.min_item_clicks

  items:
    grain: item
    columns:
      item_id: The item's number, from 1, the most clicked first
      item: The raw item id
      clicks: Its clicks in the training and validation sessions

  sessions:
    grain: session
    columns:
      session_id: The session's number, which rises with time
      session: The raw session id
      split: train, valid or test
      items: The item_id of each click, in order
      times: The UTC time of each click, in microseconds; null if the source has none

  dropped:
    grain: dropped click before the test cut
    columns:
      session: The raw session id
      item: The raw item id
      time: UTC, in microseconds
      split: The session's, train or valid
      reason: The cleaning rule that dropped it, one of those after robot

  cold_samples:
    grain: held-out sample that prefixes lacks
    columns:
      session: The raw session id
      length: The number of clicks before the target, those on unknown items included
      split: valid or test
      item: The raw item id of the target
      time: The target's UTC time, in microseconds; null if the source has none

  prefixes:
    grain: sample
    columns:
      session_id: The session that the sample is cut from
      length: The number of clicks before the target
      split: train, valid or test
      prefix: The item_id of the latest clicks before the target
      target: The item_id clicked next
      pauses: Seconds before each click of the prefix; null for a session's first, or with no time

  neighbors:
    grain: sample
    columns:
      session_id: The session that the sample is cut from
      length: The number of clicks before the target
      neighbor_ids: The session_id of the most similar earlier sessions, best first
      overlap: The distinct items that each shares with the prefix
      jaccard: Each one's Jaccard similarity to the prefix

  shards:
    grain: sample
    columns:
      session_id: The session that the sample is cut from
      length: The number of clicks before the target
      target: The item_id clicked next
      pauses: As in prefixes; null for a training sample
      nodes: The prefix's distinct items, then those fewer than neighbors.hops edges from them
      clicks: The prefix as indices into nodes, from 0; each step is an edge of the session graph
      degrees: For each node, how many entries of adjacent are its own
      adjacent: For each node in turn, its item and the items next to it in the neighbour graph

  evidence:
    grain: scored sample and candidate item
    columns:
      session_id: The session that the sample is cut from
      length: The number of clicks before the target
      item_id: The candidate
      neighbor_id: The session_id of the most similar match that holds it; null if none does
      votes: The summed similarity of the evidence.neighbors best matches that hold it
      rare_votes: Votes of all matches, each weighed by how rare the shared items are
      jaccard_votes: The summed squared Jaccard similarity of the matches that hold it
      fresh_votes: Similarity votes, decayed by each match's age at the shortest half-life
      recent_votes: The same at the middle half-life
      votes_after: Similarity votes for clicks after the shared item, over their distance from it
      votes_before: The same for clicks before it
      together: The matches that hold both it and the prefix's last item
      rules: Its clicks up to 10 after the last item, each over its distance
      followed: How often it came right after the last item
      preceded: How often it came right before the last item
      continued: How often it came right after the last two clicks
      followed_any: How often it came right after any prefix item, the latest weighing most
      preceded_any: The same for right before
      similarity: The similarity of neighbor_id
      latest: The freshness, at the longest half-life, of the latest match that holds it

  popularity:
    grain: held-out split and item
    columns:
      split: valid or test; the figures are of the sessions before it
      item_id: The item
      clicks: Its clicks
      sessions: The sessions that hold it
      fresh_sessions: Those sessions, decayed by age at the shortest half-life
      recent_sessions: The same at the middle half-life
      period_sessions: The same at the longest half-life
      first_seen: The share of all sessions that have come since its first
      last_seen: The share that have come since its last
      beginnings: The sessions that began with it
      endings: The sessions that ended on it
      session_length: The geometric mean length of the sessions that hold it
