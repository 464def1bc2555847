"""What a fit found."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from intentio._support.wording import counted
from intentio.domains.soccer.model import Model

_TITLES = {"model": "This model", "markov": "Markov chain", "constant": "Constant features"}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model, and how well it predicts. Log-loss is in nats per possession.

    Attributes:
        model: The `Model` that was learnt.
        trained_on, held_out: The names of the matches.
        training_examples: The number of possessions learnt from.
        skipped: The number of possessions left out for want of coordinates.
        train_log_loss: On the possessions that were learnt from.
        losses: A row per held-out possession, with a column for each of `model`, `markov` and
            `constant`.
        history: `seconds`, `train_log_loss` and `test_log_loss`, after each step of training. The
            last is NaN at most of them.
        findings: The Softstar paper's findings, measured in play and in the model.
    """

    model: Model
    trained_on: tuple[str, ...]
    held_out: tuple[str, ...]
    training_examples: int
    skipped: int
    train_log_loss: float
    losses: pd.DataFrame
    history: pd.DataFrame
    findings: pd.DataFrame
    _match_sizes: tuple[int, ...] = ()  # of `losses`, in rows

    def _mean(self, column: str) -> float | None:
        return float(self.losses[column].mean()) if len(self.losses) else None

    def _gap_error(self, column: str) -> float | None:
        """A match's possessions share its teams' habits. But few matches give a noisy error, so it
        is never taken as below that of independent possessions."""
        gaps = self.losses[column] - self.losses["model"]
        if len(gaps) < 2:
            return None
        variance = gaps.var() * len(gaps)
        if (count := len(self._match_sizes)) > 1:
            totals = np.bincount(np.arange(count).repeat(self._match_sizes), gaps - gaps.mean())
            variance = max(variance, totals @ totals * count / (count - 1))
        return float(variance**0.5 / len(gaps))

    @property
    def test_examples(self) -> int:
        """The number of possessions held out."""
        return len(self.losses)

    @property
    def examples(self) -> int:
        """The possessions that were used, for training or testing."""
        return self.training_examples + self.test_examples

    @property
    def test_log_loss(self) -> float | None:
        """None if nothing was held out, as for the two baselines."""
        return self._mean("model")

    @property
    def constant_log_loss(self) -> float | None:
        """With only a cost for each kind of action, and for ending."""
        return self._mean("constant")

    @property
    def markov_log_loss(self) -> float | None:
        """Of a smoothed Markov chain, counted from the same possessions."""
        return self._mean("markov")

    def to_dict(self) -> dict[str, Any]:
        """What the command writes to `summary.json`."""
        return {
            "format_version": 1,
            "examples": self.examples,
            "training_examples": self.training_examples,
            "test_examples": self.test_examples,
            "skipped": self.skipped,
            "train_log_loss": self.train_log_loss,
            "test_log_loss": self.test_log_loss,
            "constant_log_loss": self.constant_log_loss,
            "markov_log_loss": self.markov_log_loss,
            "gap_standard_errors": {name: self._gap_error(name) for name in ("constant", "markov")},
            "training_seconds": float(self.history["seconds"].iloc[-1]),
            "findings": json.loads(self.findings.to_json(orient="index")),
            "trained_on": list(self.trained_on),
            "held_out": list(self.held_out),
            "history": json.loads(self.history.to_json(orient="records")),
        }

    def __repr__(self) -> str:
        matches = len(self.trained_on)
        lines = [
            f"Learnt from {counted(self.training_examples, 'possession')} in {matches:,} "
            f"match{'es' * (matches > 1)}, to a log-loss of {self.train_log_loss:.3f} each."
        ]
        if self.skipped:
            lines.append(f"Left out {self.skipped:,} with missing coordinates.")
        if len(self.losses):
            lines.append(f"\nLog-loss on {counted(len(self.losses), 'held-out possession')}:")
            for column, title in _TITLES.items():
                gap = (self.losses[column] - self.losses["model"]).mean()
                error = self._gap_error(column)
                versus = f"   {gap:+.3f} (standard error {error:.3f})" if error else ""
                lines.append(f"  {title:20}{self._mean(column):8.3f}{versus}")
        lines.append(f"\n{'Players':26}{'In play':>16}{'In the model':>18}")
        for name, row in self.findings.iterrows():
            real, drawn = (
                f"{row[side]:.0%} vs {row[f'{side}_against']:.0%}".replace("nan%", "-")
                for side in ("observed", "model")
            )
            verdict = "holds" if row["holds"] else "does not hold clearly"
            if row[["observed", "observed_against"]].isna().any():
                verdict = "cannot be measured"
            lines.append(f"  {name:24}{real:>16}{drawn:>18}   {verdict}")
        return "\n".join(lines)
