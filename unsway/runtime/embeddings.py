"""Sentence embeddings: the user's, a named model, or a default on ONNX Runtime. Models load on first use."""

import errno
import threading
from contextlib import suppress
from functools import cache
from typing import cast

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray
from tokenizers import Tokenizer

from unsway.errors import InputError, RunError, first_line
from unsway.runtime.extras import require_extra
from unsway.runtime.onnx_sessions import open_session

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
_FILES = ("tokenizer.json", "onnx/model.onnx")
_MAX_TOKENS = 256  # where sentence-transformers cuts this model's input
_loading = threading.Lock()


class EmbeddingsUnavailable(RunError):
    pass


@cache
def fetch_default_model() -> list[str]:
    """The paths of the default model's tokenizer and network. The hub is asked only for a file that is not cached."""
    from huggingface_hub import hf_hub_download

    def fetch(name: str) -> str:
        with suppress(FileNotFoundError):
            return hf_hub_download(DEFAULT_MODEL, name, local_files_only=True)
        return hf_hub_download(DEFAULT_MODEL, name)

    try:
        return [fetch(name) for name in _FILES]
    except OSError as error:
        if isinstance(error, PermissionError) or error.errno == errno.EROFS:
            raise EmbeddingsUnavailable(
                f"Cannot save the embedding model {DEFAULT_MODEL}: {first_line(error)}. "
                "Set HF_HOME to a folder that can be written, or give your own embeddings."
            ) from error
        raise EmbeddingsUnavailable(
            f"Cannot fetch the embedding model {DEFAULT_MODEL}. Run `unsway download` where there is a network, "
            f"give your own embeddings, or turn pruning off. The cause: {first_line(error)}"
        ) from error


class _DefaultEmbeddings(Embeddings):
    def __init__(self) -> None:
        tokenizer, network = fetch_default_model()
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._session = open_session(network)

    def embed_query(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return cast(list[float], self._session.run(None, inputs)[0][0].mean(axis=0).tolist())

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


_default = cache(_DefaultEmbeddings)


@cache
def _named(name: str) -> Embeddings:
    """sentence-transformers runs it on a GPU if there is one."""
    require_extra("embeddings")
    from langchain_huggingface import HuggingFaceEmbeddings

    try:
        return HuggingFaceEmbeddings(model_name=name)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the embedding model {name!r}: {first_line(error)}") from error


def loaded(embeddings: Embeddings | str | None) -> Embeddings:
    with _loading:
        return _default() if embeddings is None else _named(embeddings) if isinstance(embeddings, str) else embeddings


def unit_vectors(texts: list[str], embeddings: Embeddings | str | None) -> NDArray[np.floating]:
    vectors = np.array(loaded(embeddings).embed_documents(texts))
    return cast(NDArray[np.floating], vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
