"""A module whose buffers are fitted statistics."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn


class FittedModule(nn.Module):
    """Its own buffers take their shapes from a loaded `state_dict`, and keep their dtypes under casts."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        buffers = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, exact in buffers.items():
            cast = self.get_buffer(name)
            if cast.dtype != exact.dtype:
                self._buffers[name] = exact.to(cast.device)
        return self

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            saved = state_dict.get(prefix + name)
            if saved is not None and saved.shape != buffer.shape:
                self._buffers[name] = torch.empty(saved.shape, dtype=buffer.dtype, device=buffer.device)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
