# mypy: disable-error-code="import-not-found, import-untyped"
"""Trains one of RecBole's models on what `gsla4rec export` wrote, and writes its predictions."""

import copy
import csv
import time
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed

LISTED = 21  # one past the deepest cut-off, so that a tie across it shows


def train_and_predict(folder: str, model: str, out: str, settings: dict[str, Any]) -> dict:
    """The epoch is chosen by validation NDCG@20, as ours is."""
    name = Path(folder).name
    selection = {"metrics": ["NDCG"], "topk": [20], "valid_metric": "NDCG@20", "use_gpu": False}
    config = Config(model, name, [f"{folder}/{name}.yaml"], selection | settings)
    init_seed(config["seed"], config["reproducibility"])
    train, valid, test = data_preparation(config, create_dataset(config))
    network = get_model(model)(config, train.dataset)
    trainer, best = Trainer(config, network), dict[str, Any]()

    def keep_best(epoch: int, score: float) -> None:
        if score >= trainer.best_valid_score:
            best.update(epoch=epoch + 1, weights=copy.deepcopy(network.state_dict()))

    started = time.process_time()
    trainer.fit(train, valid, verbose=False, saved=False, callback_fn=keep_best)
    seconds = time.process_time() - started
    network.load_state_dict(best["weights"])
    _write_predictions(network.eval(), test, Path(folder), Path(out))
    epochs = len(trainer.train_loss_dict)
    return {"cpu_seconds": seconds, "epochs": epochs, "best_epoch": best["epoch"]}


@torch.no_grad()
def _write_predictions(network: Any, test: Any, folder: Path, out: Path) -> None:
    sessions, items = (_raw_ids(test.dataset, folder, kind) for kind in ("session", "item"))
    with out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["session", "length", "item", "score"])
        for batch, *_ in test:
            scores, indices = network.full_sort_predict(batch)[:, 1:].topk(LISTED)  # 0 is padding
            columns = (batch["session_id"], batch["length"].long(), indices + 1, scores)
            for session, length, *best in zip(*(c.tolist() for c in columns), strict=True):
                writer.writerows(
                    (sessions[session], length, items[item], score)
                    for item, score in zip(*best, strict=True)
                )


def _raw_ids(dataset: Any, folder: Path, kind: str) -> list[str | None]:
    """By RecBole's own number for each."""
    with (folder / f"{kind}_ids.csv").open(newline="", encoding="utf-8") as file:
        raw = dict(csv.reader(file))
    return [raw.get(token) for token in dataset.field2id_token[f"{kind}_id"]]
