import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from graphsym import CollisionPenalty, InputError, SphericalEmbedding
from graphsym.models import make_plain, make_spherical

TOKENS = torch.tensor([[3, 1, 4, 1, 5, 9, 2, 6]])


class TiedModel(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.positions = nn.Embedding(40, 8)
        self.tokens = nn.Embedding(20, 8, **options)
        self.head = nn.Linear(8, 20)
        self.head.weight = self.tokens.weight

    def forward(self, tokens):
        hidden = (self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]).tanh()
        return self.head(hidden) + hidden @ self.tokens.weight.T  # tied in both of the usual ways


def take_steps(model, penalty, logits):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(3):
        optimiser.zero_grad()
        (F.cross_entropy(logits()[0], TOKENS[0]) + penalty()).backward()
        optimiser.step()


def test_outputs_and_gradients_match_the_formula():
    model = TiedModel().double()
    table = model.tokens.weight
    mean_length = table.norm(dim=1).mean().item()
    make_spherical(model)
    scale = model.tokens.sphere_scale
    assert scale.item() * 8**0.5 == pytest.approx(mean_length)
    rows = F.normalize(table, dim=1) * scale * 8**0.5
    expected = 2 * (rows[TOKENS] + model.positions.weight[:8]).tanh() @ rows.T + model.head.bias
    torch.testing.assert_close(model(TOKENS), expected)
    ours, theirs = (torch.autograd.grad(y.square().sum(), (table, scale)) for y in (model(TOKENS), expected))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_plain_model_has_the_same_outputs_keys_and_ties(dtype):
    model = TiedModel(padding_idx=0).to(dtype)
    keys = list(model.state_dict())
    take_steps(model, make_spherical(model), lambda: model(TOKENS))
    assert set(model.state_dict()) == {*keys, "tokens.sphere_scale", "tokens.sphere_centre"}
    expected = model(TOKENS)
    assert expected.isfinite().all()
    assert make_plain(model) is model
    torch.testing.assert_close(model(TOKENS), expected)
    assert list(model.state_dict()) == keys
    assert model.head.weight is model.tokens.weight
    assert not model.tokens.weight[0].any()
    assert b"graphsym" not in pickle.dumps([model.tokens, model.head])


def test_a_table_on_a_sphere_far_from_the_origin_keeps_its_outputs():
    model = TiedModel(padding_idx=0)
    directions = F.normalize(torch.randn(9, 8), dim=1)
    model.tokens.weight.data[:2] = 0
    model.tokens.weight.data[2:] = 2 + 0.5 * torch.cat([directions, -directions])
    expected = model(TOKENS)
    make_spherical(model)
    torch.testing.assert_close(model(TOKENS), expected)
    torch.testing.assert_close(make_plain(model)(TOKENS), expected)


def test_the_penalty_is_that_of_the_table_less_its_padding_row():
    model = TiedModel(padding_idx=0)
    table = model.tokens.weight
    penalty = make_spherical(model, penalty=CollisionPenalty(threshold=3.0))
    penalty.set_progress(1)
    assert penalty() > 0
    torch.testing.assert_close(penalty(), CollisionPenalty(0.03, threshold=3.0)(table[1:]))
    assert not list(penalty.parameters())


def test_chosen_rows_alone_get_the_penalty():
    embedding = nn.Embedding(20, 8)
    table = embedding.weight
    make_spherical(embedding, penalty=CollisionPenalty(threshold=3.0), rows=[2, 3, 5, 7, 11])().backward()
    assert table.grad.any(1).nonzero().flatten().tolist() == [2, 3, 5, 7, 11]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_spherical_and_independent(clone):
    model = TiedModel()
    make_spherical(model)
    other, expected = clone(model), model(TOKENS)
    model.tokens.sphere_scale.data += 1
    torch.testing.assert_close(other(TOKENS), expected)
    other.load_state_dict(model.state_dict())
    torch.testing.assert_close(make_plain(other)(TOKENS), model(TOKENS))


def test_sparse_gradients_stay_sparse():
    embedding = nn.Embedding(20, 8, sparse=True)
    table = embedding.weight
    make_spherical(embedding)
    embedding(TOKENS).sum().backward()
    assert table.grad.is_sparse


# A tied head; a tied head with a bias and a padding row; an untied head; three layers with scaled look-ups.
ARCHITECTURES = {
    "gpt2": ("AutoModelForCausalLM", {}),
    "bert": ("AutoModelForMaskedLM", {"intermediate_size": 16}),
    "llama": ("AutoModelForCausalLM", {"intermediate_size": 16}),
    "bart": (
        "AutoModelForSeq2SeqLM",
        {"scale_embedding": True, "decoder_layers": 1, "decoder_attention_heads": 2},
    ),
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_hugging_face_models_train_checkpoint_and_save(architecture, tmp_path):
    transformers = pytest.importorskip("transformers")
    from safetensors.torch import load_file

    loader_name, options = ARCHITECTURES[architecture]
    loader = getattr(transformers, loader_name)
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=20, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, **options
    )
    model = loader.from_config(config).eval()
    take_steps(model, make_spherical(model), lambda: model(TOKENS).logits)
    expected = model(TOKENS).logits
    lengths = model.get_input_embeddings()(TOKENS).norm(dim=-1)[TOKENS != 1]  # 1 pads in BART
    torch.testing.assert_close(lengths, lengths[:1].expand_as(lengths))

    model.save_pretrained(tmp_path / "checkpoint")
    resumed = loader.from_config(config).eval()
    make_spherical(resumed)
    resumed.load_state_dict(load_file(tmp_path / "checkpoint" / "model.safetensors"), strict=False)
    torch.testing.assert_close(resumed(TOKENS).logits, expected)

    make_plain(model).save_pretrained(tmp_path / "plain")
    reloaded = loader.from_pretrained(tmp_path / "plain")
    torch.testing.assert_close(reloaded(TOKENS).logits, expected)
    tied = reloaded.get_output_embeddings().weight is reloaded.get_input_embeddings().weight
    assert tied == config.tie_word_embeddings


def tied_by_memory():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = nn.Parameter(model[0].weight)
    return model


@pytest.mark.parametrize(
    ("model", "embedding", "message"),
    [
        (nn.Linear(2, 2), None, "no nn.Embedding"),
        (nn.ModuleDict({"a": nn.Embedding(5, 3), "b": nn.Embedding(6, 3)}), None, r"several tables \(a, b\)"),
        (TiedModel(), nn.Embedding(5, 3), "not a parameter of the model"),
        (TiedModel(), "tokens", "must be an nn.Embedding, not str"),
        (TiedModel(max_norm=1.0), None, "max_norm"),
        (SphericalEmbedding(5, 3), None, "already"),
        (nn.Embedding.from_pretrained(torch.zeros(5, 3)), None, "zero"),
        (tied_by_memory(), None, "shares the table's memory"),
    ],
)
def test_unsuitable_models_are_refused_unchanged(model, embedding, message):
    keys = list(model.state_dict())
    with pytest.raises(InputError, match=message):
        make_spherical(model, embedding)
    assert list(model.state_dict()) == keys


def test_calls_out_of_order_are_refused():
    model = TiedModel()
    with pytest.raises(InputError, match="no table that make_spherical"):
        make_plain(model)
    make_spherical(model)
    with pytest.raises(InputError, match="already"):
        make_spherical(model)
    with pytest.raises(InputError, match="whole model"):
        make_plain(model.tokens)
