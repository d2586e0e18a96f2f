"""A classifier behind Hugging Face's Text Embeddings Inference server."""

import threading

from msgspec import Struct, ValidationError, convert

from oloproof.calls.steps import Steps
from oloproof.models.endpoint import Endpoint, ModelAccess, Tally
from oloproof.network.http import HttpError
from oloproof.values.paths import lookup


class _Prediction(Struct):
    label: str
    score: float


class Tei(Endpoint):
    def __init__(self, access: ModelAccess) -> None:
        super().__init__(access)
        self._asking = threading.Lock()
        self._info: tuple[object, object] | None = None

    def _served_model(self) -> Steps[str]:
        """`/predict` names no model, so `/info` is asked, once."""
        with self._asking:
            if self._info is None:
                reply = yield from self.exchange(self.url("info"), None, Tally())
                reply.check()
                info = reply.json()
                self._info = lookup(info, "model_id"), lookup(info, "model_sha")
        model, revision = self._info
        if model != self.access.model:
            serves = repr(model[:200]) if isinstance(model, str) else "no named model"
            fault = f"The server of the classifier {self.name} serves {serves}. Check `model`."
            self.limits.warn(fault)
            raise HttpError(fault)
        return f"{model}@{revision}" if isinstance(revision, str) else self.access.model

    def predict(self, texts: list[str], tally: Tally) -> Steps[dict[str, float]]:
        """Each label's score for one text or one pair. A text that is too long is an error."""
        served = yield from self._served_model()
        body = {"inputs": texts if len(texts) > 1 else texts[0], "truncate": False}
        reply = yield from self.exchange(self.url("predict"), lambda: body, tally)
        reply.check()
        tally.answered(served, 0, 0)
        scores = reply.json()
        if isinstance(scores, list) and len(scores) == 1 and isinstance(scores[0], list):
            scores = scores[0]
        try:
            return {each.label: each.score for each in convert(scores, list[_Prediction])}
        except ValidationError:
            raise HttpError(f"the reply is not a list of scores: {reply.excerpt}") from None
