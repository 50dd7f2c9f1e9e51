"""The embedding model of the `semantic` extra, and the choice of whether an index uses it."""

import logging
import math
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import TYPE_CHECKING

from foveal.errors import FovealError
from foveal.search.index import Index

if TYPE_CHECKING:
    from foveal.search.meanings import Embedder

# Memory stores these vectors, so another model or revision needs a migration that clears them.
MODEL, _REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_WIDTH, _MOST_TOKENS = 384, 256
_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_NO_EXTRA = "Semantic search needs an extra: pip install 'foveal[semantic]'"
# The model reads English. To it, any two texts in another script look alike.
_OTHER_SCRIPTS = re.compile("[^\x00-\u024f\u1e00-\u1eff\u2010-\u2027]+")

_log = logging.getLogger(__name__)
_loading = Lock()


def new_index(
    semantic: bool | None, most_to_embed: int, keep: Callable[[Mapping[int, bytes]], None] | None = None
) -> Index:
    """An empty index. None uses the model if it is to be had; True insists, and waits for every text's vector.

    A search embeds all new texts if they have at most `most_to_embed` characters. `keep` gets their vectors.
    """
    if semantic is False or (semantic is None and os.environ.get("FOVEAL_SEMANTIC") == "0"):
        return Index()
    with _loading:
        embed = _model() if all(map(find_spec, _PACKAGES)) else _NO_EXTRA
    if isinstance(embed, str):
        if semantic:
            raise FovealError(embed)
        return Index()
    from foveal.search.meanings import Meanings

    return Index(meanings=Meanings(embed, math.inf if semantic else most_to_embed, keep))


@cache
def _model() -> "Embedder | str":
    """The embedder, or why there is none. A failure is remembered, so that only one search waits for the network."""
    try:
        return _MiniLM()
    except Exception as error:  # The hub, its HTTP client and the runtime share no narrower base.
        reason = f"Cannot load the embedding model {MODEL}: {error}"
        _log.warning("%s. Search is by words alone.", reason.rstrip("."))
        return reason


def _fetch(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, name, revision=_REVISION)  # A cached file of a fixed revision needs no request.


class _MiniLM:
    def __init__(self) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _fetch("onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, text: str) -> bytes:
        """One text at a time: the model is quantised per call, so a batch would make a vector depend on its company."""
        import numpy as np

        readable = _OTHER_SCRIPTS.sub(" ", text[: 16 * _MOST_TOKENS])
        if not any(map(str.isalpha, readable)):
            return bytes(4 * _WIDTH)
        ids = np.array([self._tokenizer.encode(readable).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((mean / np.linalg.norm(mean)).tobytes())
