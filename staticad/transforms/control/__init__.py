"""The primitives that hold sub-graphs, each beside all of its rules."""

from staticad.transforms.control.branches import cond
from staticad.transforms.control.calls import Call, checkpoint, custom_jvp, custom_vjp
from staticad.transforms.control.loops import LoopParts, TapeFull, is_tape, loop, new_tape, segmented_scan
