"""Maximum-entropy inference over paths, and learning the costs that explain observed ones."""

from intentio.fitting.descent import Adagrad
from intentio.paths.costs.classes import UserClass, assign
from intentio.paths.costs.examples import Example, fit_examples
from intentio.paths.costs.fitted import CostFit
from intentio.paths.costs.network_fit import fit
from intentio.paths.routes.map_matching import match
from intentio.paths.routes.network import Network
from intentio.paths.search.distribution import PathDistribution, exact, softstar
from intentio.paths.search.estimation import PathEstimate, estimate
from intentio.paths.search.graphs import FeatureGraph, Graph
from intentio.paths.search.heuristics import from_astar
from intentio.paths.search.successors import from_successors
from intentio.paths.traffic.comparison import FlowComparison
from intentio.paths.traffic.delays import BPR
from intentio.paths.traffic.validation import Validation

__all__ = [
    "BPR",
    "Adagrad",
    "CostFit",
    "Example",
    "FeatureGraph",
    "FlowComparison",
    "Graph",
    "Network",
    "PathDistribution",
    "PathEstimate",
    "UserClass",
    "Validation",
    "assign",
    "estimate",
    "exact",
    "fit",
    "fit_examples",
    "from_astar",
    "from_successors",
    "match",
    "softstar",
]
