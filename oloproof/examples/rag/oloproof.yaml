# A RAG system in stages: retrieval metrics, and where each failure was lost
version: 1
project: rag-example
dataset: questions.jsonl
system:
  name: handbook
  rag:
    object: app:Handbook
    depth: 5
    top_k: 2
    token_budget: 50
    index_version: handbook-1
evaluators:
  - {type: contains, criterion: answered, field: answer}
  - {type: hit_rate, k: 5}
  - {type: mrr, k: 5}
  - {type: citation_validity}
