from . import metrics as metrics, testing as testing
from .adapters.checkpoints import (
    load_weights as load_weights,
    read_checkpoint as read_checkpoint,
    refuse_mismatch as refuse_mismatch,
)
from .adapters.classifier import Classifier as Classifier, Encoder as Encoder, NetworkStage as NetworkStage
from .adapters.fusion import fused as fused
from .adapters.heads import tap as tap
from .adapters.images import ImageStage as ImageStage, Preprocess as Preprocess, Recipe as Recipe
from .adapters.module import HeadStage as HeadStage, ModuleModel as ModuleModel
from .adapters.slides import SlideModel as SlideModel
from .api.evaluating import evaluate as evaluate
from .api.exporting import export as export
from .api.running import run as run
from .cache.dependencies import watch as watch
from .cache.digests import digest_files as digest_files, digest_rows as digest_rows, mix as mix
from .contract.batch import Batch as Batch
from .contract.linalg import product as product
from .contract.metric import Metric as Metric, Scored as Scored
from .contract.neighbours import Neighbours as Neighbours
from .contract.network import Head as Head, Network as Network, Stage as Stage, Task as Task
from .contract.outputs import Outputs as Outputs
from .contract.parameters import Parameters as Parameters
from .contract.plugins import (
    Architecture as Architecture,
    Dataset as Dataset,
    Download as Download,
    Model as Model,
    Postprocessor as Postprocessor,
    Probe as Probe,
)
from .contract.reference import Moments as Moments, Reference as Reference, Split as Split
from .contract.training import Training as Training
from .data.images import IMAGE_SUFFIXES as IMAGE_SUFFIXES, read_image as read_image
from .data.samples import Samples as Samples
from .data.sources import Source as Source
from .deploy.detector import Detector as Detector
from .deploy.verdicts import Verdict as Verdict
from .errors import (
    DataError as DataError,
    MissingError as MissingError,
    Skip as Skip,
    UserError as UserError,
    suggest as suggest,
)
from .hooks import hookimpl as hookimpl
from .results.comparison import compare as compare
from .results.results import Results as Results
from .results.tables import render as render

__version__: str
