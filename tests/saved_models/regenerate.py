"""Run this file to write the saved model of the current format, and its expected predictions.

Once a format is released its folder stays as it is, to show that old models still predict the same.
"""

import tempfile
from pathlib import Path

from graphsym.datasets import MoleculeFile
from graphsym.training import predict, train
from graphsym.training.saved_model import FORMAT_VERSION

if __name__ == "__main__":
    here = Path(__file__).parent
    source, folder = here / "molecules.csv", here / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        file = MoleculeFile(source, ["logp", "tpsa"], split_column="split")
        model, _ = train(file, scratch, epochs=40, ensemble=2, network={"width": 8, "depth": 1})
    model.save(folder)
    predict(folder, source, folder / "expected.csv", overwrite=True)
