import copy
import math
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode

from graphsym import CollisionPenalty, InputError
from graphsym.sphere.energy import log_energy_parts
from graphsym.sphere.subsets import SubsetSampler


def gap(table):
    a, b, c, d = normalize(table[:4].detach())
    return (a + b - c - d).norm()


def rows_with_gradient(penalty, table, rows=None):
    table = table.clone().requires_grad_()
    penalty(table, rows).backward()
    return table.grad.any(1).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("progress", [0, 1])
def test_opens_a_planted_collision_in_a_wide_table(progress):
    table = torch.randn(40, 300)
    centre, u, v = torch.linalg.qr(torch.randn(300, 3)).Q.T
    table[:4] = torch.stack([centre + u, centre - u, centre + v, centre - v]) + 1e-3 * table[:4]
    table = normalize(table).requires_grad_()
    penalty, optimiser = CollisionPenalty(), torch.optim.Adam([table], 0.01)
    penalty.set_progress(progress)
    assert gap(table) < 0.05
    for _ in range(30):
        optimiser.zero_grad()
        penalty(table).backward()
        optimiser.step()
    assert gap(table) > 1.3


@pytest.mark.parametrize("progress", [0, 1])
@pytest.mark.parametrize("shape", [(30, 64), (119, 300), (3000, 16)])
def test_a_random_table_scores_about_zero_and_a_crowded_one_does_not(shape, progress):
    penalty = CollisionPenalty()
    penalty.set_progress(progress)
    assert np.mean([penalty(torch.randn(shape)) for _ in range(6)]) < 0.05
    assert penalty(torch.randn(shape) + 2) > 0.15


def test_a_threshold_gives_the_stated_hinge():
    table = torch.randn(12, 8)
    shared, disjoint = (-2 * 0.3**2 * part for part in log_energy_parts(table, 0.3))
    torch.testing.assert_close(
        CollisionPenalty(0.3, threshold=5)(table), (5 - shared) ** 2 + (5 - disjoint) ** 2
    )
    torch.testing.assert_close(CollisionPenalty(0.3, threshold=(0, 5))(table), (5 - disjoint) ** 2)
    assert CollisionPenalty(0.3, threshold=0)(table) == 0


def test_tau_falls_to_its_final_value():
    penalty, fixed, taus = CollisionPenalty(), CollisionPenalty(final_tau=None), []
    for fraction in np.linspace(0, 1, 50):
        penalty.set_progress(fraction)
        fixed.set_progress(fraction)
        taus.append(penalty.tau)
    assert taus == sorted(taus, reverse=True)
    assert (taus[0], taus[-1], fixed.tau) == pytest.approx((0.2, 0.03, 0.2))
    assert taus[25] == pytest.approx(0.2 * (0.03 / 0.2) ** (0.5**4), rel=0.05)


def test_only_the_named_rows_count_however_they_are_named():
    table, penalty = torch.randn(119, 16), CollisionPenalty(threshold=9)
    named = [1, 6, 7, 8, 9]
    mask = torch.zeros(119, dtype=torch.bool).index_fill(0, torch.tensor(named), True)
    for rows in (named, np.array(named), mask, torch.tensor([[9, 8, 7], [6, 1, 1]])):
        assert penalty(table, rows) == penalty(table[named])
        assert rows_with_gradient(penalty, table, rows) == named


def test_rows_changed_in_place_are_read_again():
    table, penalty, rows = torch.randn(9, 4), CollisionPenalty(threshold=9), torch.arange(4)
    penalty(table, rows)
    assert rows_with_gradient(penalty, table, rows.add_(5)) == [5, 6, 7, 8]


def test_subsets_are_refreshed_without_the_global_generators():
    table, penalty = torch.randn(5000, 8), CollisionPenalty(0.5, threshold=9, subset=16)
    before = torch.get_rng_state()
    first, second = (rows_with_gradient(penalty, table, range(0, 5000, 2)) for _ in range(2))
    CollisionPenalty(subset=8)(table)
    assert torch.get_rng_state().equal(before)
    assert len(first) == len(second) == 16
    assert first != second
    assert not any(row % 2 for row in first + second)


@given(st.integers(4, 300), st.integers(4, 40), st.floats(0, 0.5), st.integers(0, 200))
def test_a_subset_holds_distinct_rows(count, size, mined_share, extra):
    sampler = SubsetSampler(size, int(size * mined_share), size + extra)
    index = sampler.draw(torch.randn(count, 3), None, np.random.default_rng(count))
    assert len(index) == len(index.unique()) == min(size, count)


def test_mining_finds_twins():
    table = torch.randn(500, 64).repeat(2, 1)
    index = SubsetSampler(32, 8, 1000).draw(table, None, np.random.default_rng(0))
    assert len((index % 500).unique()) <= 32 - 7


def test_work_does_not_grow_with_the_vocabulary():
    class CountElements(TorchDispatchMode):
        made = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.made += result.numel() if isinstance(result, torch.Tensor) and not function.is_view else 0
            return result

    made = []
    for count in (2000, 250_000):
        table = torch.randn(count, 8, requires_grad=True)
        CollisionPenalty()(table)  # fills the reference
        with CountElements() as counter:
            CollisionPenalty()(table)
        made.append(counter.made)
    assert made[0] == made[1] > 0


def test_a_sparse_gradient_equals_the_dense_one():
    table = (torch.randn(500, 8) + 1).requires_grad_()
    dense, sparse = (
        torch.autograd.grad(CollisionPenalty(sparse=kind)(table), table)[0] for kind in (False, True)
    )
    assert sparse.is_sparse
    assert dense.any()
    assert sparse.to_dense().equal(dense)


def test_every_kth_call_carries_the_weight_of_those_skipped():
    table, penalty = torch.randn(10, 4, requires_grad=True), CollisionPenalty(threshold=9, every=3)
    once = CollisionPenalty(threshold=9)(table).item()
    losses = [penalty(table) for _ in range(4)]
    losses[1].backward()
    assert [loss.item() for loss in losses] == pytest.approx([3 * once, 0, 0, 3 * once])
    assert penalty.eval()(table).item() == pytest.approx(once)
    assert penalty.calls == 4


def test_a_restored_penalty_continues_where_it_stopped():
    table, penalty = torch.randn(500, 8) + 1, CollisionPenalty(seed=12345, subset=8).half()
    penalty.set_progress(0.4)
    penalty(table)
    restored = CollisionPenalty(subset=8)
    restored.load_state_dict(safetensors.torch.load(safetensors.torch.save(penalty.state_dict())))
    others = [restored, copy.deepcopy(penalty), pickle.loads(pickle.dumps(penalty))]
    expected = penalty(table)
    assert expected != penalty(table)
    assert all(other(table) == expected for other in others)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "rows", [[], [0], [0, 1], [0, 1, 2], [0, 0, 0, 1, 1], [3, 3, 0, 1], [3] * 70, [0] * 70]
)
def test_degenerate_tables_give_finite_losses_and_gradients(rows, dtype):
    table = torch.cat([torch.randn(3, 8), torch.zeros(1, 8)])[rows].to(dtype).requires_grad_()
    for tau in (0.2, 0.03):
        with torch.autocast("cpu"):
            loss = CollisionPenalty(tau, subset=12)(table)
        assert loss.isfinite()
        assert torch.autograd.grad(loss, table)[0].isfinite().all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: CollisionPenalty(tau=-1), "tau"),
        (lambda: CollisionPenalty(final_tau=0), "final_tau"),
        (lambda: CollisionPenalty(threshold=math.nan), "threshold"),
        (lambda: CollisionPenalty(subset=1000), "subset"),
        (lambda: CollisionPenalty(mined=60), "mined"),
        (lambda: CollisionPenalty(pool=10), "pool"),
        (lambda: CollisionPenalty(every=0), "every"),
        (lambda: CollisionPenalty().set_progress(30), "fraction"),
        (lambda: CollisionPenalty()(torch.ones(5, 2), [0, 5]), "rows 0 to 4"),
        (lambda: CollisionPenalty()(torch.ones(5, 2), [-1, 2]), "rows 0 to 4"),
        (lambda: CollisionPenalty()(torch.ones(5, 2), [0.5]), "integer"),
        (lambda: CollisionPenalty()(torch.ones(5, 2), [True]), "mask"),
        (lambda: CollisionPenalty()(torch.full((5, 2), torch.inf)), "infinite"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.cuda
def test_cuda_matches_the_cpu():
    table = torch.randn(3000, 32) + 0.5
    torch.testing.assert_close(CollisionPenalty()(table.cuda()).cpu(), CollisionPenalty()(table))
