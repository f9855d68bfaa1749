"""Nonlinear programs: their compiled derivatives, and solving them with IPOPT."""
