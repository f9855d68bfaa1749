"""Running Programs: the Executor, its plans, and the checks on feeds."""
