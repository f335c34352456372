"""unsway inside other LangChain code: as middleware, and as a chat model."""
