"""Files of arrays, checkpoints and programs. `docs/saving.md` describes their format."""
