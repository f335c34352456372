"""Sentence embeddings: the user's, or a default that loads on first use."""

import threading
from functools import cache

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from unsway.loading import loading_weights

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_lock = threading.Lock()


@cache
def _default() -> Embeddings:
    from langchain_huggingface import HuggingFaceEmbeddings  # imports torch

    with loading_weights:
        return HuggingFaceEmbeddings(model_name=DEFAULT_MODEL)


def unit_vectors(texts: list[str], embeddings: Embeddings | None) -> NDArray[np.floating]:
    if embeddings is None:
        with _lock:
            vectors = np.array(_default().embed_documents(texts))
    else:
        vectors = np.array(embeddings.embed_documents(texts))
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
