"""The PyG transform on real molecules."""

from collections.abc import Iterator

from graphsym.benchmarks.speed.peers import AddMonomials
from graphsym.benchmarks.speed.race import Row, Settings, race
from graphsym.datasets.ogb import OGBMolecules
from graphsym.transforms import AddPairFeatures
from graphsym.transforms.collated import in_memory


def rows(settings: Settings) -> Iterator[Row]:
    dataset = OGBMolecules("molesol" if settings.quick else "molhiv", settings.data)
    train = dataset.get_idx_split()["train"]
    graphs = list(dataset[:100])
    ours, peer = AddPairFeatures("atom_scalars").fit(graphs), AddMonomials(graphs)
    graph = sorted(graphs, key=lambda data: data.num_edges)[len(graphs) // 2]
    costs = race({"ours": lambda: ours(graph), "peer": lambda: peer(graph)})
    yield Row(
        "transform, one molecule",
        f"4 x {graph.num_edges}",
        costs["ours"],
        "plain BaseTransform",
        costs["peer"],
        2,
    )

    # Both sides go from the data set in memory to a featurised one.
    costs = race(
        {
            "ours": lambda: AddPairFeatures("atom_scalars").fit(dataset[train]).apply_to(dataset),
            "peer": lambda: in_memory(map(AddMonomials(dataset[train]), dataset)),
        },
        rounds=1 if settings.quick else 3,
    )
    must = None if settings.quick else 20
    yield Row("fit and featurise", dataset.name, costs["ours"], "per-graph transform", costs["peer"], must)
