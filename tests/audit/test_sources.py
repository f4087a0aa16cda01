import ast
import json
import re

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from graphsym import InputError
from graphsym.audit.sources import read_tables


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "i1"])
def test_npy_files_of_any_real_type_and_order(tmp_path, dtype):
    values = np.arange(12).reshape(4, 3)
    np.save(tmp_path / "t.npy", np.asfortranarray(values.astype(dtype)))
    (table,) = read_tables(str(tmp_path / "t.npy"))
    assert table.weights.tolist() == values.tolist()
    assert table.label(2) == "#2"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_the_token_table_is_picked_among_other_tensors(tmp_path, dtype):
    tensors = {
        "bert.embeddings.word_embeddings.weight": torch.randn(6, 4).to(dtype),
        "bert.embeddings.position_embeddings.weight": torch.randn(9, 4),
    }
    path = str(tmp_path / "m.safetensors")
    save_file(tensors, path)
    tokens, positions = tensors
    assert read_tables(path)[0].weights.float().equal(tensors[tokens].float())
    assert read_tables(path, positions)[0].weights.equal(tensors[positions])


def test_an_unclear_choice_lists_the_matrices(tmp_path):
    path = str(tmp_path / "m.safetensors")
    save_file({"left": torch.ones(4, 2), "right": torch.ones(4, 2), "bias": torch.ones(2)}, path)
    for wanted in (None, "bias"):
        with pytest.raises(InputError, match=r"--tensor from left, right$"):
            read_tables(path, wanted)


@pytest.mark.parametrize("content", ["a\n b\n\x85\n", "a\n b\n\x85", "\ufeffa\r\n b\r\n\x85\r\n\r\n"])
def test_names_are_one_a_line(tmp_path, content):
    np.save(tmp_path / "t.npy", np.eye(3))
    (tmp_path / "names.txt").write_bytes(content.encode())
    (table,) = read_tables(str(tmp_path / "t.npy"), names=tmp_path / "names.txt")
    assert [table.label(row) for row in range(3)] == ["'a'", "' b'", r"'\x85'"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nb\n", "2 lines"), (b"name\na\nb\nc\n", "4 lines"), (b"a\nb\n\xe9", "utf-8")],
)
def test_names_that_do_not_fit_are_refused(tmp_path, content, message):
    np.save(tmp_path / "t.npy", np.eye(3))
    (tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_tables(str(tmp_path / "t.npy"), names=tmp_path / "names.txt")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.npy", None, "does not exist"),
        ("t.npy", b"", "cannot read"),
        ("t.npy", np.array([[{}]], dtype=object), "allow_pickle"),
        ("t.npy", np.array([["a"]]), "real numbers"),
        ("t.npy", np.ones(5), "shape"),
        ("t.npy", np.full((5, 2), np.nan), "NaN"),
        ("t.safetensors", b"not a header", "cannot read"),
        ("t.pt", b"anything", "pickle"),
        ("t.csv", b"1,2", "give a .npy"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, content, message):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        read_tables(str(tmp_path / name))


def test_a_damaged_model_folder_is_refused(tmp_path):
    (tmp_path / "model.json").write_text("{")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match="damaged"):
        read_tables(str(tmp_path))


@pytest.fixture(scope="module")
def sharded_model(tmp_path_factory):
    """The folder of a small GPT-2 with a byte-level tokenizer, and the two objects."""
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    folder = tmp_path_factory.mktemp("gpt2")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["un café, un café, un café"], vocab_size=270, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=280, n_embd=8, n_layer=1, n_head=2)
    )
    model.save_pretrained(folder, max_shard_size="10KB")
    return folder, model, tokenizer


def test_a_hugging_face_folder_gives_the_input_table_and_readable_tokens(sharded_model):
    folder, model, tokenizer = sharded_model
    (table,) = read_tables(str(folder))
    assert table.weights.equal(model.get_input_embeddings().weight)
    assert [table.label(row) for row in tokenizer.encode(" café").ids] == ["' café'"]
    for row in range(tokenizer.get_vocab_size()):
        token = ast.literal_eval(table.label(row))
        text = token if isinstance(token, str) else token.decode(errors="replace")
        assert text == tokenizer.decode([row])
    assert len({table.label(row) for row in range(280)}) == 280


def test_a_model_name_downloads_one_shard_and_nothing_executable(sharded_model, monkeypatch):
    from huggingface_hub.errors import EntryNotFoundError

    folder, model, _ = sharded_model
    fetched = []

    def download(repository, name):
        if repository != "someone/small":
            raise ConnectionError("no such host")
        if not (folder / name).exists():
            raise EntryNotFoundError(name)
        fetched.append(name)
        return str(folder / name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert read_tables("someone/small")[0].weights.equal(model.get_input_embeddings().weight)
    index = "model.safetensors.index.json"
    shards = json.loads((folder / index).read_text())["weight_map"]
    assert len(set(shards.values())) > 1
    assert fetched == [index, shards["transformer.wte.weight"], "tokenizer.json"]
    with pytest.raises(InputError, match=r"runs/typo is not a file or folder.*no such host"):
        read_tables("runs/typo")


def test_a_folder_with_only_pickled_weights_is_refused(tmp_path):
    torch.save({"wte.weight": torch.eye(4)}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=re.escape("has no model.safetensors")):
        read_tables(str(tmp_path))
