"""A module whose buffers are fitted statistics."""

import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphsym.errors import InputError


class FittedModule(nn.Module):
    """Its own buffers take their shapes from a loaded `state_dict`, and keep their dtypes under casts."""

    _setting_names: tuple[str, ...] = ()

    def register_settings(self, **settings: float) -> None:
        """Save these with the state, which would otherwise load under others and give other results."""
        self._setting_names = tuple(settings)
        self.register_buffer("settings", torch.tensor(list(settings.values()), dtype=torch.float64))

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
        if self._setting_names and prefix + "settings" in state_dict:
            saved, own = state_dict[prefix + "settings"].tolist(), self.get_buffer("settings").tolist()
            compared = zip(self._setting_names, saved, own, strict=False)
            if differing := [name for name, x, y in compared if not math.isclose(x, y, rel_tol=1e-6)]:
                raise InputError(f"the saved {type(self).__name__} has another {' and '.join(differing)}")
        for name, buffer in self.named_buffers(recurse=False):
            saved = state_dict.get(prefix + name)
            if saved is not None and saved.shape != buffer.shape:
                self._buffers[name] = torch.empty(saved.shape, dtype=buffer.dtype, device=buffer.device)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
