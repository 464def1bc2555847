"""The things that users hold: worlds, logs, policies and rewards."""

from intentio.model.access import evidence_of, layout_of, probabilities_of, signals_of, values_of
from intentio.model.attributes import attribute
from intentio.model.blocks import BLOCK_ROWS, NONE, Block, Blocks, LogPass, Shard
from intentio.model.checks import (
    as_count,
    as_floats,
    as_generator,
    as_number,
    check_choice,
    cluster_codes,
)
from intentio.model.demonstrations import (
    Demonstrations,
    Description,
    ReadLog,
    StateEncoder,
    check_log,
    check_signal_name,
)
from intentio.model.episodes import (
    Episodes,
    OtherColumns,
    described,
    log_of_blocks,
    log_of_counts,
)
from intentio.model.estimation import Evidence, estimate_mdp, never_entering
from intentio.model.labels import Label, Labels, OneOrMore, as_labels, find_heading, heading_key
from intentio.model.layout import Layout
from intentio.model.mdp import MDP, as_discount, check_mdp, make_mdp
from intentio.model.observations import joined, label_of
from intentio.model.policy import Policy, policy_entries
from intentio.model.problem import Problem
from intentio.model.reward import (
    STEPS_AFTER_THE_END,
    Payoff,
    Reward,
    RewardData,
    payoff,
    per_pair,
    timed_payoff,
)
from intentio.model.starts import Start
from intentio.model.sums import KeyedSums, Summing
from intentio.model.tally import PairCounts, Tally, Tallying
from intentio.model.timed_policy import TimedPolicy, make_policy

__all__ = [
    "BLOCK_ROWS",
    "MDP",
    "NONE",
    "STEPS_AFTER_THE_END",
    "Block",
    "Blocks",
    "Demonstrations",
    "Description",
    "Episodes",
    "Evidence",
    "KeyedSums",
    "Label",
    "Labels",
    "Layout",
    "LogPass",
    "OneOrMore",
    "OtherColumns",
    "PairCounts",
    "Payoff",
    "Policy",
    "Problem",
    "ReadLog",
    "Reward",
    "RewardData",
    "Shard",
    "Start",
    "StateEncoder",
    "Summing",
    "Tally",
    "Tallying",
    "TimedPolicy",
    "as_count",
    "as_discount",
    "as_floats",
    "as_generator",
    "as_labels",
    "as_number",
    "attribute",
    "check_choice",
    "check_log",
    "check_mdp",
    "check_signal_name",
    "cluster_codes",
    "described",
    "estimate_mdp",
    "evidence_of",
    "find_heading",
    "heading_key",
    "joined",
    "label_of",
    "layout_of",
    "log_of_blocks",
    "log_of_counts",
    "make_mdp",
    "make_policy",
    "never_entering",
    "payoff",
    "per_pair",
    "policy_entries",
    "probabilities_of",
    "signals_of",
    "timed_payoff",
    "values_of",
]
