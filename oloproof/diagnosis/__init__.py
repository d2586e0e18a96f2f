"""Which stage of a RAG system is at fault for each failed case."""
