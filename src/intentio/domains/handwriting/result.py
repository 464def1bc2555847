"""What a fit found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from intentio import paths
from intentio._support.wording import listing, printable, text_table


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model, and how well it predicts drawers that it never saw. Log-loss is per drawing.

    Attributes:
        model: The weights, for `predict`. Their standard errors are clustered by drawer.
        training_examples, test_examples: How many drawings were learnt from, and tested on.
        held_out: The names of the drawers tested on.
        test_log_loss, constant_log_loss: On the held-out drawers. The second is that of a model
            with only a cost per arc and a cost per lift.
        ranked_first, ranked_in_five: How often a held-out drawing's order is the model's likeliest,
            or among its five likeliest.
        start_top, start_left: The shares of the drawings that begin in those halves of the frame.
        unmapped: For each drawing left out, the reason.
        history: `seconds`, `train_log_loss` and `test_log_loss`, after each step of training.
        findings: Which of the Softstar paper's findings hold.
    """

    model: paths.CostFit
    training_examples: int
    test_examples: int
    held_out: tuple[str, ...]
    test_log_loss: float
    constant_log_loss: float
    ranked_first: float
    ranked_in_five: float
    start_top: float
    start_left: float
    unmapped: Mapping[str, str]
    history: pd.DataFrame
    findings: pd.DataFrame

    @property
    def examples(self) -> int:
        """The drawings that were mapped, for training or testing."""
        return self.training_examples + self.test_examples

    @property
    def train_log_loss(self) -> float:
        """On the drawings that were learnt from."""
        return float(self.history["train_log_loss"].iloc[-1])

    def to_dict(self) -> dict[str, Any]:
        """In plain types. A log-loss that diverged on the way is None."""
        history = self.history.astype(object).where(np.isfinite(self.history), None)
        return {
            "format_version": 1,
            "drawings": self.examples + len(self.unmapped),
            "examples": self.examples,
            "training_examples": self.training_examples,
            "test_examples": self.test_examples,
            "held_out": list(self.held_out),
            "train_log_loss": self.train_log_loss,
            "test_log_loss": self.test_log_loss,
            "constant_log_loss": self.constant_log_loss,
            "ranked_first": self.ranked_first,
            "ranked_in_five": self.ranked_in_five,
            "start_top": self.start_top,
            "start_left": self.start_left,
            "training_seconds": float(self.history["seconds"].iloc[-1]),
            "findings": self.findings.to_dict("index"),
            "weights": self.model.to_dict()["weights"],
            "unmapped_reasons": dict(Counter(self.unmapped.values()).most_common()),
            "unmapped": dict(self.unmapped),
            "history": history.to_dict("records"),
        }

    def __repr__(self) -> str:
        lines = [
            f"Mapped {self.examples:,} of {self.examples + len(self.unmapped):,} drawings onto "
            "their skeletons." + " Left out:" * bool(self.unmapped),
            *(f"{n:>6,}  {why}" for why, n in Counter(self.unmapped.values()).most_common()),
            f"\nTrained on {self.training_examples:,} in {self.history['seconds'].max():.0f} s. "
            f"Tested on {self.test_examples:,}, by the drawers "
            f"{printable(listing(self.held_out))}.",
            f"Held-out log-loss: {self.test_log_loss:.3f} nats per drawing, against "
            f"{self.constant_log_loss:.3f} with constant features.",
            f"The drawer's own order is the likeliest for {self.ranked_first:.0%}, and among the "
            f"likeliest five for {self.ranked_in_five:.0%}.",
            f"Of the drawings, {self.start_top:.0%} begin in the top half, and "
            f"{self.start_left:.0%} in the left half.",
            "",
        ]
        rows = [
            (name, f"{x:.2f}", f"{error:.2f}", verdict)
            for name, x, error, verdict in self.findings.itertuples()
        ]
        heads = "Other things equal, the writer", "Nats", "Standard error", ""
        return "\n".join([*lines, *text_table([heads, *rows], (9, 16, 10))])
