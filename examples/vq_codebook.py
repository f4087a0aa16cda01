"""Keep the codebook of a small vector-quantised autoencoder free of additive collisions.

Each 8 x 8 digit is encoded as two codes from one codebook, and the decoder sees only their sum.
If `a + b` is close to `c + d`, two different messages reach it as nearly the same vector.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

from graphsym import CollisionPenalty, SphericalEmbedding, nearest_collisions

CODES, WIDTH, STEPS = 24, 16, 200


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2 * WIDTH))
        self.codebook = SphericalEmbedding(CODES, WIDTH)
        self.decoder = nn.Sequential(nn.Linear(WIDTH, 64), nn.ReLU(), nn.Linear(64, 64))

    def forward(self, images):
        """The reconstruction error, and the error of replacing each latent vector by its code."""
        latent = F.normalize(self.encoder(images).view(-1, 2, WIDTH), dim=-1)
        codes = self.codebook((latent @ self.codebook.table().T).argmax(-1))
        straight_through = latent + (codes - latent).detach()
        return F.mse_loss(self.decoder(straight_through.sum(1)), images), F.mse_loss(latent, codes)


def train(images, held_out, penalty_weight):
    torch.manual_seed(0)
    model = Autoencoder()
    # By default the penalty stops at a random table's distances. A small codebook can do better.
    penalty = CollisionPenalty(threshold=1.5)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for step in range(STEPS):
        penalty.set_progress(step / STEPS)
        reconstruction, quantisation = model(images[torch.randint(len(images), (128,))])
        loss = reconstruction + 0.1 * quantisation + penalty_weight * penalty(model.codebook.weight)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    _, distances = nearest_collisions(model.codebook.weight, 1)
    error, margin = model(held_out)[0].item(), distances.item()
    print(
        f"penalty weight {penalty_weight}: held-out error {error:.4f}, smallest |a + b - c - d| {margin:.2f}"
    )
    return error, margin


digits = torch.tensor(load_digits().data / 16, dtype=torch.float32)
plain_error, plain_margin = train(digits[:1500], digits[1500:], penalty_weight=0)
error, margin = train(digits[:1500], digits[1500:], penalty_weight=0.1)
assert margin > 1.5 * plain_margin
assert error < 1.15 * plain_error
