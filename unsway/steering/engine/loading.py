"""One model loads at a time: transformers sets torch's process-wide default dtype while it builds a model."""

import threading

loading_weights = threading.Lock()
