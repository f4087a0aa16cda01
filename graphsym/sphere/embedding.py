"""An embedding table whose rows lie on the unit sphere."""

from torch import Tensor, nn
from torch.nn import functional as F

from graphsym.sphere.tables import unit_rows


class SphericalEmbedding(nn.Embedding):
    """`nn.Embedding` that returns unit vectors: `z_i = weight_i / |weight_i|`.

    The arguments and the `state_dict` are those of `nn.Embedding`, and `weight` is the raw parameter.
    A zero row, such as the one at `padding_idx`, comes out as zero and gets no gradient.
    """

    def table(self) -> Tensor:
        """All the unit rows, `[num_embeddings, embedding_dim]`, with gradients."""
        return unit_rows(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        if self.sparse or input.numel() < self.num_embeddings:
            return unit_rows(super().forward(input))
        # With more look-ups than rows, as for node types, it is cheaper to normalise first.
        return F.embedding(input, self.table(), self.padding_idx, scale_grad_by_freq=self.scale_grad_by_freq)
