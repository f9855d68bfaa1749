"""Programs as their users write them. To add some, list them in a module's `WORKLOADS`, and that module here."""

from tools.bench.workloads import (
    atoms,
    cameras,
    fitting,
    further,
    loops,
    meshes,
    optimal_control,
    pde_derivatives,
    pde_training,
    programs,
    robots,
    signals,
    small_algebra,
)

_MODULES = [
    small_algebra,
    pde_derivatives,
    pde_training,
    cameras,
    fitting,
    robots,
    optimal_control,
    atoms,
    meshes,
    loops,
    signals,
    programs,
    further,
]
WORKLOADS = {workload.name: workload for module in _MODULES for workload in module.WORKLOADS}

# The table has its groups in this order. Any other group follows them.
GROUPS = {"race": [], "small": [], "large": [], "kept": []}
for _workload in WORKLOADS.values():
    if _workload.group is not None:
        GROUPS.setdefault(_workload.group, []).append(_workload)
