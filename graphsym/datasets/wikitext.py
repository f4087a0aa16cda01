"""WikiText-2, or any three text files, as word indices."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np
import torch

from graphsym.datasets.storage import download, locate, require_files
from graphsym.errors import InputError, check_integer

UNKNOWN, END_OF_LINE = "<unk>", "<eos>"

_FILES = {"train": "train.txt", "validation": "valid.txt", "test": "test.txt"}
_CONTENTS = "the word-level WikiText-2 files train.txt, valid.txt and test.txt"
_URL = (
    "https://huggingface.co/datasets/Salesforce/wikitext/resolve/main/wikitext-2-v1/{}-00000-of-00001.parquet"
)


class WikiText2:
    """Word-level WikiText-2 (Merity et al. 2016): words are split at white space, and lines end in `<eos>`.

    Args:
        root: The folder that holds `wikitext-2`; by default `GRAPHSYM_DATA`. What it lacks is downloaded.
        vocabulary_size: The commonest words of the training split are kept, and the rest become `<unk>`.
        files: Your own training, validation and test files, to read instead.

    Attributes:
        vocabulary: The words by index: `<unk>`, then the others from the commonest down.
        train, valid, test: Each split as one tensor of indices.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        vocabulary_size: int = 10_000,
        files: Sequence[str | Path] | None = None,
    ) -> None:
        check_integer("vocabulary_size", vocabulary_size, 2)
        if files is None:
            folder = locate("wikitext-2", root, _fetch, _CONTENTS)
            paths = [folder / name for name in _FILES.values()]
            require_files(paths, _CONTENTS)
        elif isinstance(files, str | Path) or len(files) != 3:
            raise InputError("files must be three paths: the training, validation and test text")
        else:
            paths = [Path(file).expanduser() for file in files]
            require_files(paths, "the training, validation and test files")
        splits = [_read_words(path) for path in paths]
        counts = Counter(splits[0])
        del counts[UNKNOWN]
        self.vocabulary = [UNKNOWN, *(word for word, _ in counts.most_common(vocabulary_size - 1))]
        index = {word: i for i, word in enumerate(self.vocabulary)}
        self.train, self.valid, self.test = (
            torch.from_numpy(np.array([index.get(word, 0) for word in words], np.int64)) for words in splits
        )


def _read_words(path: Path) -> list[str]:
    text = charset_normalizer.from_path(path).best()
    if text is None:
        raise InputError(f"{path} is not a text file")
    words = [word for line in str(text).splitlines() for word in (*line.split(), END_OF_LINE)]
    if all(word == END_OF_LINE for word in words):
        raise InputError(f"{path} holds no words")
    return words


def _fetch(folder: Path) -> None:
    import pyarrow.parquet

    for split, name in _FILES.items():
        parquet = download(_URL.format(split), folder)
        try:
            lines = pyarrow.parquet.read_table(parquet, columns=["text"])["text"].to_pylist()
        except pyarrow.ArrowInvalid as error:
            raise InputError(f"{parquet.name} is not the expected table") from error
        # The publisher stores a blank line as an empty string, and the others with their line ending.
        (folder / name).write_text("".join(line or "\n" for line in lines), encoding="utf-8")
        parquet.unlink()
