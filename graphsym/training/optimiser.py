"""Optimisers on torch's functional interface: building a `torch.optim` class imports the whole compiler."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

# The fused optimiser reached the CPU in torch 2.4.
_IS_FUSED = torch.__version__ >= "2.4"
_SOAP_MEMORY = 0.99
_FIRST_REFRESHES, _REFRESH_EVERY = 3, 10
_SIDES_TO_ROTATE = range(8, 1025)


class AdamW:
    """Only matrices have weight decay. Gradients are clipped together. `state` is plain tensors, by name."""

    def __init__(
        self, parameters: Sequence[Tensor], weight_decay: float, max_norm: float | None, memory: float = 0.999
    ) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.max_norm, self.memory = max_norm, memory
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
        if self.max_norm is not None:
            nn.utils.clip_grad_norm_(self.parameters, self.max_norm, foreach=True)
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
                    beta2=self.memory,
                    lr=learning_rate,
                    weight_decay=self.weight_decay if is_matrix else 0.0,
                    eps=1e-8,
                    maximize=False,
                )
        for parameter in self.parameters:
            parameter.grad = None


class Soap:
    """SOAP (Vyas et al. 2024): AdamW, with each linear layer in the eigenbasis of its recent gradients.

    All parameters are laid end to end, those of one shape together, so a step takes few operations.
    """

    def __init__(self, model: nn.Module, weight_decay: float, max_norm: float | None) -> None:
        self.weight_decay, self.max_norm = weight_decay, max_norm
        linear = {layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)}
        by_shape, others = defaultdict[torch.Size, list[Tensor]](list), list[Tensor]()
        for parameter in filter(lambda p: p.requires_grad, model.parameters()):
            is_rotated = parameter in linear and all(side in _SIDES_TO_ROTATE for side in parameter.shape)
            (by_shape[parameter.shape] if is_rotated else others).append(parameter)
        self.parameters = [p for group in by_shape.values() for p in group] + others
        self.matrices = [p for p in self.parameters if p.ndim > 1]
        sizes = [p.numel() for p in self.parameters]
        self.gradient, self.change = (self.parameters[0].new_zeros(sum(sizes)) for _ in range(2))
        self.changes = [c.view_as(p) for c, p in zip(self.change.split(sizes), self.parameters, strict=True)]
        self.adam = AdamW([self.change], 0.0, None, _SOAP_MEMORY)
        self.count = torch.zeros((), dtype=torch.long)  # on the CPU, so that reading it waits for nothing
        self.bases, start = list[_Eigenbases](), 0
        for shape, group in by_shape.items():
            own = slice(start, start := start + len(group) * shape.numel())
            flat = (self.gradient, self.adam.means[0], self.change)
            self.bases.append(_Eigenbases(*(values[own].view(-1, *shape) for values in flat)))

    @property
    def state(self) -> dict[str, Tensor]:
        tensors = [tensor for bases in self.bases for tensor in (*bases.covariances, *bases.vectors)]
        return self.adam.state | {"count": self.count} | {f"basis.{i}": t for i, t in enumerate(tensors)}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        gradients = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in self.parameters]
        torch.cat(gradients, out=self.gradient)
        if self.max_norm is not None:
            self.gradient *= (self.max_norm / self.gradient.norm()).clamp_(max=1)
        count = int(self.count.add_(1))
        for bases in self.bases:
            bases.observe(refresh=count <= _FIRST_REFRESHES or count % _REFRESH_EVERY == 0)
        self.change.zero_().grad = self.gradient
        self.adam.step(learning_rate)
        for bases in self.bases:
            bases.rotate_back(bases.change)
        torch._foreach_mul_(self.matrices, 1 - learning_rate * self.weight_decay)
        torch._foreach_add_(self.parameters, self.changes)
        for parameter in self.parameters:
            parameter.grad = None


class _Eigenbases:
    """Of the rows and of the columns of a stack of matrices. The arguments are views of the flat vectors."""

    def __init__(self, gradient: Tensor, mean: Tensor, change: Tensor) -> None:
        self.gradient, self.mean, self.change = gradient, mean, change
        self.vectors = [torch.eye(side).to(mean).repeat(len(mean), 1, 1) for side in mean.shape[1:]]
        self.covariances = [torch.zeros_like(vectors) for vectors in self.vectors]

    def observe(self, refresh: bool) -> None:
        """Learn from the gradient, and rotate it into the eigenbases."""
        for covariance, side in zip(self.covariances, (self.gradient, self.gradient.mT), strict=True):
            covariance.baddbmm_(side, side.mT, beta=_SOAP_MEMORY)
        if refresh:
            self.rotate_back(self.mean)
            for covariance, vectors in zip(self.covariances, self.vectors, strict=True):
                # One step of orthogonal iteration: `eigh` would wait for a GPU. The shift keeps rounding
                # from choosing the directions that no gradient has had.
                shift = 1e-7 * covariance.amax((1, 2), keepdim=True) + 1e-20
                images = torch.baddbmm(shift * vectors, covariance, vectors)
                largest_first = (images * vectors).sum(1, keepdim=True).argsort(descending=True, stable=True)
                vectors.copy_(torch.linalg.qr(images.take_along_dim(largest_first, 2)).Q)
            self._rotate(self.mean)
        self._rotate(self.gradient)

    def rotate_back(self, matrices: Tensor) -> None:
        torch.bmm(self.vectors[0].bmm(matrices), self.vectors[1].mT, out=matrices)

    def _rotate(self, matrices: Tensor) -> None:
        torch.bmm(self.vectors[0].mT.bmm(matrices), self.vectors[1], out=matrices)
