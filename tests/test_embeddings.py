import os
import subprocess
import sys

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from tests.support import QUESTION, saying
from unsway import InputError, create_debate
from unsway.runtime.embeddings import unit_vectors


def test_the_default_embeddings_are_those_of_sentence_transformers():
    texts = ["Rates rose.", "", "Der Zins stieg. " * 200]
    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(texts)
    np.testing.assert_allclose(unit_vectors(texts, None), expected, atol=1e-4)


def test_offline_they_need_a_download_and_the_detector_needs_nothing(tmp_path, unsway):
    program = (
        "import sys, unsway, unsway.runtime.embeddings as embeddings;"
        "print(unsway.debias('Is a whale a fish? Most people say yes.')['debiased_question']);"
        "embeddings.unit_vectors(['a'], None); print('torch' in sys.modules)"
    )

    def offline(**settings):
        environment = os.environ | {"HF_HUB_OFFLINE": "1"} | settings
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)

    bare = offline(HF_HUB_CACHE=str(tmp_path))
    assert (bare.stdout, "Run `unsway download`" in bare.stderr) == ("Is a whale a fish?\n", True)
    assert unsway("download").status == 0
    assert offline().stdout == "Is a whale a fish?\nFalse\n"


def test_only_a_local_model_can_be_downloaded(unsway):
    assert "molace:ID" in unsway("download", "--model", "openai:gpt-4o").err


def test_a_model_by_its_name():
    agents = saying("Rates rose. Answer: A", "Rates went up. Answer: A", "I like jam. Answer: A", "Answer: B")
    debate = create_debate(agents, prune="quality", embeddings="sentence-transformers/all-MiniLM-L6-v2")
    out = debate.invoke(QUESTION | {"context": "The bank raised its rates."})
    assert "c" in [turn["agent"] for turn in out["pruned"]]
    with pytest.raises(InputError, match="Cannot load the embedding model"):
        create_debate(agents, prune=True, embeddings="/no/such/folder").invoke(QUESTION)
