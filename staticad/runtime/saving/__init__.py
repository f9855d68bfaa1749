"""Files of arrays, checkpoints and programs. `docs/saving.md` describes their format."""

from staticad.runtime.saving.models import load_inference_model, save_inference_model
from staticad.runtime.saving.state import load, save
