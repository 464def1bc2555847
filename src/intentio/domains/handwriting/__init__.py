"""The order in which people draw a character's strokes, from its picture alone."""

from intentio.domains.handwriting.fitting import fit
from intentio.domains.handwriting.graph import PenGraph
from intentio.domains.handwriting.omniglot import Drawing, read_omniglot
from intentio.domains.handwriting.predicting import Prediction, StrokeOrder, latin_model, predict
from intentio.domains.handwriting.result import Fit
from intentio.domains.handwriting.skeletons import Skeleton, skeleton

__all__ = [
    "Drawing",
    "Fit",
    "PenGraph",
    "Prediction",
    "Skeleton",
    "StrokeOrder",
    "fit",
    "latin_model",
    "predict",
    "read_omniglot",
    "skeleton",
]
