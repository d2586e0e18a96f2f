"""Embeddings through OpenAI's protocol, which most model servers also speak."""

from msgspec import Struct, ValidationError, convert

from oloproof.calls.steps import Steps
from oloproof.models.endpoint import Endpoint, Tally
from oloproof.network.http import HttpError, Reply


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _EmbeddingUsage(Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None


class _EmbeddingReply(Struct):
    data: list[_Embedding]
    model: str | None = None
    usage: _EmbeddingUsage | None = None


class Embeddings(Endpoint):
    def setup_fault(self, reply: Reply) -> str | None:
        if reply.status in (404, 501):
            return "gives no embeddings. Check `model` and `base_url`"
        return super().setup_fault(reply)

    def embed(self, texts: list[str], tally: Tally) -> Steps[list[list[float]]]:
        """One vector for each text, in their order and all of one length."""
        body = {"model": self.access.model, "input": texts, "encoding_format": "float"}
        reply = yield from self.exchange(self.url("embeddings"), lambda: body, tally)
        reply.check()
        try:
            answer = convert(reply.json(), _EmbeddingReply)
        except ValidationError:
            raise HttpError(f"the reply is not a list of embeddings: {reply.excerpt}") from None
        tokens = answer.usage and (answer.usage.prompt_tokens or answer.usage.total_tokens)
        tally.answered(
            answer.model or self.access.model, tokens if tokens and tokens > 0 else None, 0
        )
        vectors = [each.embedding for each in sorted(answer.data, key=lambda each: each.index)]
        if len(vectors) != len(texts) or len(set(map(len, vectors))) > 1:
            raise HttpError(f"the reply does not hold {len(texts)} embeddings of one length")
        return vectors
