"""The public names, for type checkers and for `__init__.py`. Each command has a function here."""

from gsla4rec.analysis.experiments.backtest import backtest as backtest
from gsla4rec.analysis.experiments.compare import compare as compare
from gsla4rec.analysis.experiments.export import export as export
from gsla4rec.analysis.experiments.sweep import sweep as sweep
from gsla4rec.analysis.inspection.folder import inspect as inspect
from gsla4rec.analysis.inspection.folder import prune as prune
from gsla4rec.analysis.inspection.folder import verify as verify
from gsla4rec.analysis.inspection.user_sql import sql as sql
from gsla4rec.analysis.reporting.report import report as report
from gsla4rec.common.errors import InputError as InputError
from gsla4rec.pipeline.prepare import prepare as prepare
from gsla4rec.serving.evaluate import evaluate as evaluate
from gsla4rec.serving.job import run as run
from gsla4rec.serving.promote import promote as promote
from gsla4rec.serving.promote import rollback as rollback
from gsla4rec.serving.recommend import recommend as recommend
from gsla4rec.serving.recommender import Recommender as Recommender
from gsla4rec.serving.updating.update import update as update
from gsla4rec.tables.artifacts import Artifacts as Artifacts
from gsla4rec.training.run import Run as Run
from gsla4rec.training.train import train as train

load = Artifacts.load
