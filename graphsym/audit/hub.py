"""The parts of the audit that need the `hf` extra."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from graphsym.errors import InputError

# GPT-2's alphabet replaces the bytes that do not print by the characters from 256 on.
_BYTE_OF_STAND_IN = dict(enumerate([*range(33), *range(127, 161), 173], start=256))


def hub_files(model: str) -> Callable[[str], Path | None]:
    """A function that downloads one file of a Hugging Face model, or gives None if it has no such file."""
    _require("huggingface_hub", f"{model} is not a file or folder, and reading it as a model name")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def fetch(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(model, name))
        except Exception as error:  # the client lets its HTTP library's errors through
            if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
                return None
            raise InputError(
                f"{model} is not a file or folder, and fetching {name} from Hugging Face failed: {error}"
            ) from error

    return fetch


def token_names(path: Path) -> dict[int, str]:
    """Each token, quoted, in a `tokenizer.json`."""
    _require("tokenizers", "reading token names")
    from tokenizers import Tokenizer, decoders

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises no narrower type
        raise InputError(f"cannot read {path}: {error}") from error
    spell = _spell_bytes if isinstance(tokenizer.decoder, decoders.ByteLevel) else repr
    added = tokenizer.get_added_tokens_decoder()
    return {
        row: repr(token) if row in added else spell(token) for token, row in tokenizer.get_vocab().items()
    }


def _spell_bytes(token: str) -> str:
    """Byte-level vocabularies write " the" as "Ġthe". A token that is part of a character shows as bytes."""
    raw = token.translate(_BYTE_OF_STAND_IN).encode("latin-1", errors="backslashreplace")
    try:
        return repr(raw.decode())
    except UnicodeDecodeError:
        return repr(raw)


def _require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{purpose} needs graphsym's hf extra: pip install transformers")
