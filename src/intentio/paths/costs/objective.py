"""What is minimised: each observed path's cost, less the soft distance that it competes with."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from intentio._support.arrays import Floats, Table
from intentio.fitting import Loss, Objective, Wording
from intentio.fitting.starting import costly_weights, feature_scales
from intentio.paths.sums.observed import Measure


class PathObjective(Objective):
    wording = Wording(
        "path",
        "path",
        "the same total on all rival paths",
        "every observed path is as low, or as high, in that as any rival",
    )

    def loss(
        self, weights: Floats, shares: Floats | None = None, *, curvature: bool = False
    ) -> Loss:
        shares = np.ones(self.count) if shares is None else shares
        expected = self.all_paths(weights, shares, curvature)
        taken = self.observed_paths(weights, shares, curvature)
        each = taken.distances - expected.distances
        # With many features, the scores would take most of the time.
        rows = slice(None if curvature and not self.has_cheap_curvature else 0)
        return Loss(
            each,
            float(shares @ each),
            taken.gradient - expected.gradient,
            expected.covariance - taken.covariance,
            taken.means[rows] - expected.means[rows],
            np.sqrt(shares[rows] @ expected.means[rows] ** 2),
        )

    @abstractmethod
    def all_paths(self, weights: Floats, shares: Floats, curvature: bool) -> Measure: ...

    @abstractmethod
    def observed_paths(self, weights: Floats, shares: Floats, curvature: bool) -> Measure: ...

    @abstractmethod
    def typical_moves(self) -> tuple[Table, Table]:
        """The features of some moves, and of those among them that a path may repeat."""

    def survey(self) -> tuple[Floats, Iterator[Floats]]:
        moves, repeatable = self.typical_moves()
        scales = feature_scales(moves)
        return scales, costly_weights(repeatable, scales)
