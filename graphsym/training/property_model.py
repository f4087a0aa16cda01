"""A molecular network with what it needs to predict in the labels' own units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphsym.chemistry.elements import NUM_ELEMENTS
from graphsym.datasets.packed import PackedMolecules
from graphsym.datasets.problem import PropertyProblem
from graphsym.models.molecule_batch import MoleculeBatch
from graphsym.models.pair_gnn import PairGNN
from graphsym.pairs.fitted import FittedModule
from graphsym.pairs.squash import location_and_scale
from graphsym.training import ranks

NetworkClass = Callable[..., Any]
"""`PairGNN`, or a stand-in with its `cutoff`, `fit`, `prepare` and `penalty`."""

_RIDGE = 0.01


class PropertyModel(FittedModule):
    """Outputs, in float64, logits or `mean + sum of the atoms' element terms + deviation * network`.

    The element terms are a least-squares fit, used in 3D, where they take most of an energy's variance.
    """

    label_moments: Tensor
    element_terms: Tensor

    def __init__(
        self, targets: int, is_classification: bool, network_class: NetworkClass = PairGNN, **network: Any
    ) -> None:
        super().__init__()
        self.is_classification = is_classification
        self.network = network_class(targets, **network)
        self.has_element_terms = self.network.cutoff is not None and not is_classification
        self.register_buffer("label_moments", torch.tensor([[0.0], [1.0]]).double().repeat(1, targets))
        self.register_buffer("element_terms", torch.zeros(NUM_ELEMENTS, targets, dtype=torch.float64))

    @property
    def device(self) -> torch.device:
        return self.label_moments.device

    def fit_to(self, problem: PropertyProblem) -> None:
        """Fit everything but the weights, on the training molecules only."""
        train = problem.split["train"]
        self.network.fit(problem.molecules.batches(train, 1024))
        if self.is_classification:
            return
        if self.has_element_terms:
            elements, counts = _element_counts(problem.molecules, train)
        for target, labels in enumerate(problem.labels[train].double().T):
            known = ~labels.isnan()
            labels = labels[known]
            if self.has_element_terms:
                self.element_terms[elements, target] = terms = _ridge(counts[known], labels)
                labels = labels - counts[known] @ terms
            self.label_moments[:, target] = torch.from_numpy(np.ravel(location_and_scale(labels.numpy())))

    def forward(self, molecules: MoleculeBatch) -> Tensor:
        """Of molecules that the network has prepared."""
        mean, deviation = self.label_moments
        outputs = self.network(molecules).double() * deviation + mean
        if self.has_element_terms:
            return outputs.index_add(0, molecules.batch, self.element_terms.index_select(0, molecules.z))
        return outputs

    @torch.no_grad()
    def outputs(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        return torch.cat([self(self.network.prepare(batch)) for batch in molecules.batches(chosen, 128)])

    def shared_outputs(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        """The same on every rank, each of which computes its own share of the rows."""
        outputs = self.label_moments.new_zeros(len(chosen), self.label_moments.shape[1])
        if len(chosen[ranks.share()]):
            outputs[ranks.share()] = self.outputs(molecules, chosen[ranks.share()])
        return ranks.summed(outputs)

    def predict(self, molecules: PackedMolecules, chosen: Tensor) -> Tensor:
        """Float64 `[chosen, targets]` on the CPU: values in the labels' units, or probabilities."""
        return self.to_predictions(self.outputs(molecules, chosen))

    def to_predictions(self, outputs: Tensor) -> Tensor:
        return (outputs.sigmoid() if self.is_classification else outputs).cpu()


def _element_counts(molecules: PackedMolecules, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The elements of the `chosen` molecules, and how many atoms of each they have."""
    batch = molecules.batch(chosen)
    elements, column = batch.z.unique(return_inverse=True)
    counts = (batch.batch * len(elements) + column).bincount(minlength=batch.size * len(elements))
    return elements, counts.view(batch.size, -1).double()


def _ridge(counts: Tensor, labels: Tensor) -> Tensor:
    centred = counts - counts.mean(0)
    return torch.linalg.solve(centred.T @ centred + _RIDGE * torch.eye(counts.shape[1]), centred.T @ labels)
