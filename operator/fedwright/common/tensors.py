"""Types that those who handle a model's tensors without torch share."""

from collections.abc import Mapping

Shapes = Mapping[str, tuple[str, list[int]]]
"""Each tensor's safetensors type and shape."""
