"""Passes from graphs to graphs: decomposition, differentiation and simplification."""
