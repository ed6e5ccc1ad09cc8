# The datasets that `gsla4rec prepare NAME` knows, and the tables that it writes.
#
# An entry holds any settings section. Paths are relative to the catalog file; in this built-in
# catalog they are relative to the working directory.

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
      row: The event's place in its Parquet file, from 0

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

  items:
    grain: item
    columns:
      item_id: The item's number, from 1
      item: The raw item id
      clicks: Its clicks before the test period

  sessions:
    grain: session
    columns:
      session_id: The session's number, which rises with time
      session: The raw session id
      split: train, valid or test
      items: The item_id of each click, in order

  prefixes:
    grain: sample
    columns:
      session_id: The session that the sample is cut from
      length: The number of clicks before the target
      split: train, valid or test
      prefix: The item_id of the latest clicks before the target
      target: The item_id clicked next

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
      target: The item_id clicked next
