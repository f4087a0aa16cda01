"""A first run: one real assay, with and without the two ideas."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from graphsym.benchmarks.controls import ARMS, OURS
from graphsym.datasets.chembl_assay import ASSAY, chembl_assay
from graphsym.files import write_figure
from graphsym.training.metrics import score
from graphsym.training.property import train_property_model
from graphsym.training.recipe import default_recipe

_MODELS = {"without the two ideas": "neither", "with pair features and the sphere": OURS}


def run_demo(picture: Path, epochs: int, seed: int) -> dict[str, float]:
    """Each model's test RMSE, after that of predicting the training mean. Draws the picture too."""
    problem = chembl_assay()
    test = problem.split["test"]
    truth = problem.labels[test]
    mean = torch.full_like(truth, problem.labels[problem.split["train"]].mean().item())
    errors = {"predicting the mean": score("rmse", truth, mean)}
    figure = Figure(figsize=(12, 4), layout="constrained")
    curves, *parities = figure.subplots(1, 3)
    for (name, arm), parity, colour in zip(_MODELS.items(), parities, ("C0", "C1"), strict=True):
        model, history = train_property_model(
            problem, default_recipe(problem, epochs).with_network(**ARMS[arm].network), seed, name
        )
        predicted = model.predict(problem.molecules, test)
        errors[name] = score("rmse", truth, predicted)
        curves.plot(range(1, epochs + 1), history.validation, color=colour, label=name)
        parity.scatter(truth.numpy(), predicted.numpy(), s=12, color=colour)
        parity.axline((mean[0].item(),) * 2, slope=1, color="grey", linewidth=1)
        parity.set(
            title=f"{name}\ntest RMSE {errors[name]:.3f}", xlabel="measured activity", ylabel="predicted"
        )
    curves.set(title=ASSAY, xlabel="epoch", ylabel="validation RMSE")
    curves.legend()
    write_figure(picture, figure)
    return errors
