"""The methods of both papers as scikit-learn regressors. See docs/reference/models.md."""

from airsill_trainer.estimators.genetic import GART, GeneticNetwork
from airsill_trainer.estimators.mars import MARS
from airsill_trainer.estimators.networks import BackpropNetwork, LMNetwork
from airsill_trainer.estimators.rbf import RBFNetwork
from airsill_trainer.estimators.svr import FastSVR, MarsSVR, TunedSVR

__all__ = [
    "GART",
    "MARS",
    "BackpropNetwork",
    "FastSVR",
    "GeneticNetwork",
    "LMNetwork",
    "MarsSVR",
    "RBFNetwork",
    "TunedSVR",
]

# So that `skl2onnx.to_onnx` knows these classes. It comes last because it imports them.
import airsill_trainer.export.converters  # noqa: F401
