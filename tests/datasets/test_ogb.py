import gzip
import http.server
import shutil
import sys
import threading
from functools import partial

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.loader import DataLoader

from graphsym import InputError
from graphsym.chemistry.alignment import molecule_with_atoms
from graphsym.datasets import OGBMolecules, ogb
from graphsym.models import PairGNN

FREESOLV = "ogb/ogbg_molfreesolv"


@pytest.fixture
def own_copy(data_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHSYM_CACHE", str(tmp_path / "cache"))
    for file in (data_folder / FREESOLV).rglob("*.gz"):
        copy = tmp_path / "data" / file.relative_to(data_folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return tmp_path / "data"


def test_labels_and_split_equal_an_independent_copy(esol, data_folder):
    table = pd.read_csv(data_folder / "molecules" / "esol.csv")
    assert esol.y.flatten().tolist() == pytest.approx(table["y"].tolist(), abs=1e-6)
    for name, molecules in esol.get_idx_split().items():
        assert sorted(molecules.tolist()) == table.index[table["split"].str[:3] == name[:3]].tolist()


def test_packed_batches_equal_collated_ones(esol):
    chosen = torch.tensor([934, 5, 700, 5, 0])
    model = PairGNN().fit(esol[:50])
    torch.testing.assert_close(
        model(esol.problem.molecules.batch(chosen)), model(next(iter(DataLoader(esol[chosen], 5))))
    )


def test_molhiv_molecules_that_rdkit_rejects_are_still_read(data_folder):
    folder = data_folder / "ogb" / "ogbg_molhiv"
    smiles = pd.read_csv(folder / "mapping" / "mol.csv.gz")["smiles"]
    counts = pd.read_csv(folder / "raw" / "num-node-list.csv.gz", header=None)[0]
    for row in smiles.index[smiles.str.contains(r"Al|Ge|\[B-|B\d")]:
        assert molecule_with_atoms(smiles[row], counts[row]).GetNumAtoms() == counts[row]


def test_scores_come_from_ogb_without_importing_it(data_folder):
    dataset = OGBMolecules("molbace", data_folder)
    guesses = torch.rand(len(dataset), 1)
    assert dataset.evaluate(dataset.y, guesses) == pytest.approx(roc_auc_score(dataset.y, guesses))
    assert "ogb" not in sys.modules
    with pytest.raises(InputError, match="NaN"):
        dataset.evaluate(dataset.y, guesses.bfloat16() * torch.nan)
    with pytest.raises(InputError, match="cannot score"):
        dataset.evaluate(torch.ones(5, 1), guesses[:5])


def test_the_cache_follows_content_and_mends_itself(own_copy, tmp_path):
    before = sorted(own_copy.rglob("*"))
    first = OGBMolecules("molfreesolv", own_copy)
    (cached,) = (tmp_path / "cache" / "processed").iterdir()
    cached.write_bytes(cached.read_bytes()[:1000])
    assert torch.equal(OGBMolecules("molfreesolv", own_copy).atom_scalars, first.atom_scalars)
    (own_copy / FREESOLV / "raw" / "graph-label.csv.gz").write_bytes(gzip.compress(b"\n" + b"7\n" * 641))
    relabelled = OGBMolecules("molfreesolv", own_copy).y.flatten()
    assert relabelled[0].isnan()
    assert relabelled[1:].eq(7).all()
    assert sorted(own_copy.rglob("*")) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "is missing"), (b"not gzip", "is damaged"), (gzip.compress(b"0,1\n", mtime=0), "has 1 rows")],
)
def test_a_bad_file_is_named(own_copy, content, cause):
    file = own_copy / FREESOLV / "raw" / "edge.csv.gz"
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(InputError, match=f"edge.csv.gz {cause}"):
        OGBMolecules("molfreesolv", own_copy)


def test_download_fails_clearly_then_succeeds(own_copy, tmp_path, monkeypatch):
    served = tmp_path / "served"
    shutil.copytree(own_copy / FREESOLV, served / "freesolv")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setitem(
            ogb._catalogue()["ogbg-molfreesolv"], "url", f"http://127.0.0.1:{server.server_port}/freesolv.zip"
        )
        with pytest.raises(InputError, match=r"ogbg_molfreesolv is missing.*Put the contents of http"):
            OGBMolecules("molfreesolv", tmp_path / "empty")
        shutil.make_archive(served / "freesolv", "zip", served, "freesolv")
        assert len(OGBMolecules("molfreesolv", tmp_path / "empty")) == 642
        server.shutdown()
    assert [path.name for path in (tmp_path / "cache" / "ogb").iterdir()] == ["ogbg_molfreesolv"]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="ogbg-molpcba"):
        OGBMolecules("ogbg-ppa")
