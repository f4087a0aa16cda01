"""Featurising a stream of structures, a chunk at a time, in worker processes when there are many."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import loky
from rdkit import Chem

from graphsym.chemistry.molecule import MoleculeArrays, in_canonical_order, molecule_arrays
from graphsym.chemistry.parsing import parse_mol_block, parse_smiles
from graphsym.errors import InputError

T = TypeVar("T")
Structure = str | InputError
"""A SMILES or mol block, or what is wrong with the row that should have held one."""

CHUNK = 256
_CHUNKS_WORTH_WORKERS = 8
_CHUNKS_AHEAD_PER_WORKER = 8
_MAX_WORKERS = 8


class Featurised(NamedTuple):
    """`errors` has an entry for each structure. Those whose entry is empty are in `arrays` and `groups`."""

    errors: list[str]
    arrays: MoleculeArrays
    groups: list[str]


class Featuriser(NamedTuple):
    """`group_by` names the group, such as a scaffold, that a molecule is split with.

    `canonical` is for training, which magnifies the rounding that the order of atoms decides.
    """

    is_sdf: bool = False
    three_d: bool = False
    group_by: Callable[[Chem.Mol], str] | None = None
    canonical: bool = False

    def __call__(self, structures: Sequence[Structure]) -> Featurised:
        parse = partial(parse_mol_block, with_positions=self.three_d) if self.is_sdf else parse_smiles
        mols, errors = [], []
        for structure in structures:
            try:
                if isinstance(structure, InputError):
                    raise structure
                mols.append(parse(structure))
                errors.append("")
            except (InputError, RuntimeError, Chem.MolSanitizeException) as error:
                errors.append(" ".join(str(error).split()))
        groups = [] if self.group_by is None else list(map(self.group_by, mols))
        arrays = molecule_arrays(mols, self.three_d)
        return Featurised(errors, in_canonical_order(arrays, mols) if self.canonical else arrays, groups)

    def stream(
        self, items: Iterable[T], structure_of: Callable[[T], Structure]
    ) -> Iterator[tuple[list[T], Featurised]]:
        """Chunks of `items` in order, each with its features. Only a few chunks are held at once."""
        remaining = iter(items)
        chunks = iter(lambda: list(islice(remaining, CHUNK)), [])
        first = list(islice(chunks, _CHUNKS_WORTH_WORKERS))
        workers = worker_count() if len(first) == _CHUNKS_WORTH_WORKERS else 0
        if not workers:
            for chunk in chain(first, chunks):
                yield chunk, self(list(map(structure_of, chunk)))
            return
        # Unlike the standard pool, loky neither forks torch's threads nor runs the caller's script again.
        with loky.ProcessPoolExecutor(
            workers, initializer=_end_with, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
        ) as pool:
            submitted = (
                (chunk, pool.submit(self, list(map(structure_of, chunk)))) for chunk in chain(first, chunks)
            )
            pending = deque(islice(submitted, workers * _CHUNKS_AHEAD_PER_WORKER))
            while pending:
                chunk, future = pending.popleft()
                pending.extend(islice(submitted, 1))
                yield chunk, future.result()


def worker_count() -> int:
    cores = loky.cpu_count()
    return 0 if cores == 1 else min(cores, _MAX_WORKERS)


def _end_with(parent: int) -> None:
    """A worker would wait for ever if its parent were killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
