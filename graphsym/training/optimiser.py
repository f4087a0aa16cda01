"""AdamW through torch's functional interface: building a `torch.optim` class imports the whole compiler."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

# The fused optimiser reached the CPU in torch 2.4.
_IS_FUSED = torch.__version__ >= "2.4"


class AdamW:
    """Torch's default settings. Only matrices have weight decay. `state` is plain tensors, by name."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [torch.zeros((), device=p.device if _IS_FUSED else "cpu") for p in parameters]

    @property
    def state(self) -> dict[str, Tensor]:
        kinds = {"mean": self.means, "square": self.squares, "step": self.steps}
        return {f"{kind}.{i}": tensor for kind, tensors in kinds.items() for i, tensor in enumerate(tensors)}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        everything = list(zip(self.parameters, self.means, self.squares, self.steps, strict=True))
        for is_matrix in (True, False):
            group = [
                (p, p.grad, *rest)
                for p, *rest in everything
                if p.grad is not None and (p.ndim > 1) == is_matrix
            ]
            if group:
                parameters, gradients, means, squares, steps = map(list, zip(*group, strict=True))
                adamw(
                    parameters,
                    gradients,
                    means,
                    squares,
                    [],
                    steps,
                    foreach=not _IS_FUSED,
                    fused=_IS_FUSED,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=learning_rate,
                    weight_decay=self.weight_decay if is_matrix else 0.0,
                    eps=1e-8,
                    maximize=False,
                )
        for parameter in self.parameters:
            parameter.grad = None
