"""Notices that a server dropped part of a prompt, as Ollama does without a word."""

import re

_SMALLEST_CONTEXT = 500
"""A count below this is no context window, but a server that does not count the whole prompt."""
_FAR_SHORTER = 0.8
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_PIECE = re.compile(
    rf"[0-9]{{1,3}}|[{_CJK}]{{1,3}}|[!-/:-@\[-`{{-~]{{2,}}|[^\s!-@\[-`{{-~{_CJK}]{{1,16}}"
)
"""Words, groups of digits and runs of punctuation. Tokenizers spend at least a token on each."""


def was_truncated(prompt: str, reported_tokens: int, *, is_ollama: bool) -> bool:
    """Whether the count that the server reports shows that it read less than the whole prompt.

    A slight cut hides within what tokenizers differ by. It shows all the same, because the count
    is then that of the context window.
    """
    if reported_tokens < _SMALLEST_CONTEXT:
        return False
    # A window is a multiple of 1,024. Ollama keeps all of it, one less, or half of it and two more.
    fills_window = reported_tokens > 2000 and reported_tokens % 1024 in (1023, 0, 2)
    if fills_window and is_ollama:
        return True
    fewest_tokens = _PIECE.subn("", prompt)[1]
    return reported_tokens < fewest_tokens * (1 if fills_window else _FAR_SHORTER)
