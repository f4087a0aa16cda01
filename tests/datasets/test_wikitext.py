import functools
import http.server
import threading

import pandas as pd
import pytest

from graphsym import InputError
from graphsym.datasets import WikiText2, wikitext


def write(folder, *contents):
    paths = [folder / f"{number}.txt" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def words(text, split):
    return " ".join(text.vocabulary[index] for index in split)


def test_the_real_splits_have_the_published_sizes(data_folder):
    text = WikiText2(data_folder)
    assert [len(split) for split in (text.train, text.valid, text.test)] == [2_088_628, 217_646, 245_569]
    assert len(set(text.vocabulary)) == 10_000
    assert text.vocabulary[:4] == ["<unk>", "the", ",", "."]


def test_the_vocabulary_comes_from_the_training_split_only(tmp_path):
    files = write(tmp_path, b"b a a <unk>\n\na b c b a", b"c c c c c c new a", b"b")
    text = WikiText2(vocabulary_size=4, files=files)
    assert text.vocabulary == ["<unk>", "a", "b", "<eos>"]
    assert words(text, text.train) == "b a a <unk> <eos> <eos> a b <unk> b a <eos>"
    assert words(text, text.valid) == "<unk> " * 7 + "a <eos>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings_give_the_same_words(tmp_path, encoding, newline):
    content = f"un café\tnoir {newline}naïve{newline}".encode(encoding)
    text = WikiText2(files=write(tmp_path, content, content, content))
    assert words(text, text.test) == "un café noir <eos> naïve <eos>"


def test_unusable_files_are_named(tmp_path):
    good, blank, binary = write(tmp_path, b"a b", b" \n\n", bytes(range(256)) * 9)
    for files, cause in [
        ([good, blank, good], "1.txt holds no words"),
        ([good, good, binary], "2.txt is not a text file"),
        ([good, good, tmp_path / "absent"], "absent is missing"),
        (good, "three paths"),
    ]:
        with pytest.raises(InputError, match=cause):
            WikiText2(files=files)


def test_downloads_the_publishers_tables(tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(wikitext, "_URL", f"http://127.0.0.1:{server.server_port}/{{}}.parquet")
        monkeypatch.setenv("GRAPHSYM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        (tmp_path / "train.parquet").write_text("<html>an error page</html>")
        with pytest.raises(InputError, match=r"download failed.*train\.txt"):
            WikiText2(tmp_path)
        for split in ("train", "validation", "test"):
            pd.DataFrame({"text": ["", " = Title = \n", f" {split} \n"]}).to_parquet(
                tmp_path / f"{split}.parquet"
            )
        text = WikiText2(tmp_path)
        server.shutdown()
    assert words(text, text.train) == "<eos> = Title = <eos> train <eos>"
