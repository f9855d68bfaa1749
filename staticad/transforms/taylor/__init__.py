"""Nested derivatives by few variables, computed forward with each partial derivative made once.

`planner` turns requests into symbolic `partials`, whose sums collapse into one differential operator
(`operators`), and `propagation` carries each operator through the graph by Leibniz's rule, with the help of
`bodies` for loops, branches and checkpoints, and of `rules` for custom rules.
"""

from staticad.transforms.taylor.carried import DriftDoesNotPay, OrderMatters
from staticad.transforms.taylor.families import Family, families_of
from staticad.transforms.taylor.planner import Planner, Refused
