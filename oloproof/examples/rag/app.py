"""Answers questions on a bike hire handbook. Word overlap stands in for an index and a model."""

import json
import re
from pathlib import Path

from oloproof import Passage, Retrieval

COMMON = set(re.findall(r"\w+", "a an and are at can do does for how i if in is it much my of on"))
COMMON |= {"the", "to", "what", "when", "where", "which", "with", "you", "your"}


def overlap(question, text):
    asked, said = (set(re.findall(r"\w+", part.lower())) for part in (question, text))
    return len(asked & said - COMMON)


class Handbook:
    def __init__(self):
        self.pages = json.loads(Path(__file__).with_name("handbook.json").read_text("utf-8"))

    def retrieve(self, question, depth):
        found = [
            Passage(doc_id=name, text=text, score=overlap(question, text))
            for name, text in self.pages.items()
        ]
        best = sorted((page for page in found if page.score), key=lambda page: -page.score)
        return Retrieval(query=question, depth=depth, candidates=best[:depth])

    def passages_of(self, doc_id):
        """For `oloproof diagnose`, which answers failed cases again from the right page."""
        return self.pages[doc_id]

    def count_tokens(self, passage):
        return len(passage.text.split())

    def generate(self, question, context):
        sentences = [(text, page.doc_id) for page in context for text in page.text.split(". ")]
        if not sentences:
            return {"answer": "I do not know.", "citations": []}
        answer, source = max(sentences, key=lambda pair: overlap(question, pair[0]))
        return {"answer": answer, "citations": [source]}
