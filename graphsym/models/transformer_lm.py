"""A small causal Transformer whose token table is either free or spherical."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.errors import InputError, check_integer
from graphsym.sphere.embedding import SphericalEmbedding


class TransformerLM(nn.Module):
    """A pre-norm Transformer language model that reads and scores words with one table, `embedding`.

    `spherical` changes no parameter and no initial value, so the two kinds compare like for like.
    Both learn a scale for reading and one for scoring, since unit rows cannot grow as free ones do.

    Shapes:
        tokens `[batch, length]`, with `length <= context`, give logits `[batch, length, vocabulary_size]`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        width: int = 128,
        layers: int = 2,
        heads: int = 4,
        context: int = 64,
        spherical: bool = True,
    ) -> None:
        super().__init__()
        sizes = {"vocabulary_size": vocabulary_size, "width": width, "layers": layers, "heads": heads}
        for name, size in (sizes | {"context": context}).items():
            check_integer(name, size, 1)
        if width % heads:
            raise InputError(f"width must be a multiple of the {heads} heads, not {width}")
        self.context = context
        self.embedding = (SphericalEmbedding if spherical else nn.Embedding)(vocabulary_size, width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.log_scales = nn.Parameter(torch.zeros(2))
        self.position = nn.Parameter(torch.randn(context, width) * 0.02)
        self.blocks = nn.Sequential(*(_Block(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))

    def forward(self, tokens: Tensor) -> Tensor:
        words = torch.arange(len(self.word_bias), device=tokens.device)
        return F.linear(self.states(tokens), self.embedding(words), self.word_bias)

    def states(self, tokens: Tensor) -> Tensor:
        """The vector at each position, `[batch, length, width]`, against which words are scored."""
        if tokens.ndim != 2 or tokens.shape[1] > self.context:
            raise InputError(
                f"tokens must have shape [batch, at most {self.context}], not {list(tokens.shape)}"
            )
        reading, scoring = self.log_scales.exp()
        x = reading * self.embedding(tokens) + self.position[: tokens.shape[1]]
        return scoring * self.norm(self.blocks(x))


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            part.transpose(1, 2) for part in self.project(x).unflatten(2, (3, self.heads, -1)).unbind(2)
        )
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)
