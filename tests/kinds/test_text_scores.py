"""Each score against its reference, on seeded random text in several scripts."""

import random
import re
import string
from collections import Counter
from types import SimpleNamespace

import pytest

from oloproof.evaluators import ChrF, EditSimilarity, ExecutedCase, RougeL, SetF1, TokenF1

ASCII = [
    "The",
    "a",
    "an",
    "cat",
    "Cat",
    "sat,",
    "on",
    "mat.",
    "it's",
    "3.5",
    "35",
    "-7",
    "(x)",
    "e-mail",
    "a_b",
    "?",
    "dog\tran\n",
]
SCRIPTS = {
    "ascii": ASCII,
    "latin": ["é", "café", "Straße", "naïve", "the", "año,", "Ærø", "½", "cat"],
    "cyrillic": ["кот", "Кот", "сидел", "на,", "ковре", "и", "ёж"],
    "arabic": ["القط", "جلس", "على", "السجادة،", "في", "١٢"],
    "devanagari": ["बिल्ली", "चटाई", "पर", "बैठी", "है।", "किला"],
    "han": ["猫", "坐", "在", "垫", "子", "上", "。", "の", "서울", "😀"],
}


def pairs(script):
    rng = random.Random(script)
    for _ in range(150):
        yield [" ".join(rng.choices(SCRIPTS[script], k=rng.randrange(14))) for _ in range(2)]


def score(kind, output, expected, **settings):
    return kind(**settings).verdict(ExecutedCase(None, None, output, expected)).score


def squad_f1(prediction, truth):
    """As SQuAD 2.0 defines it."""

    def tokens(text):
        text = "".join(mark for mark in text.lower() if mark not in string.punctuation)
        return re.sub(r"\b(a|an|the)\b", " ", text).split()

    predicted, gold = tokens(prediction), tokens(truth)
    same = (Counter(predicted) & Counter(gold)).total()
    if not (predicted and gold and same):
        return float(predicted == gold)
    precision, recall = same / len(predicted), same / len(gold)
    return 2 * precision * recall / (precision + recall)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_scores_equal_their_references(script):
    from rapidfuzz.distance import Levenshtein
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu.metrics import CHRF

    # rouge-score's own tokenizer drops all but ASCII, so other scripts give it their words.
    words = SimpleNamespace(tokenize=lambda text: re.sub("[,،।。😀]", " ", text.lower()).split())
    rouge, chrf = RougeScorer(["rougeL"], tokenizer=None if script == "ascii" else words), CHRF()
    for text, reference in pairs(script):
        longest = max(len(text), len(reference), 1)
        for kind, wanted in [
            (TokenF1, squad_f1(text, reference)),
            (EditSimilarity, 1 - Levenshtein.distance(text, reference) / longest),
            (RougeL, rouge.score(reference, text)["rougeL"].fmeasure),
            (ChrF, chrf.sentence_score(text, [reference]).score / 100),
        ]:
            assert score(kind, text, reference) == pytest.approx(wanted, abs=1e-12), (kind, text)
        both = [reference, text[::2]]
        best = chrf.sentence_score(text, both).score / 100
        assert score(ChrF, text, both, match="any") == pytest.approx(best)


def test_rouge_l_counts_each_character_of_an_unspaced_script():
    assert score(RougeL, "猫坐在上", "猫在垫上") == 0.75


def test_set_f1_equals_scikit_learn():
    from sklearn.metrics import f1_score
    from sklearn.preprocessing import MultiLabelBinarizer

    given, wanted = zip(
        *([text.split() for text in pair] for script in SCRIPTS for pair in pairs(script)),
        strict=True,
    )
    binary = MultiLabelBinarizer().fit(given + wanted).transform
    reference = f1_score(binary(wanted), binary(given), average="samples", zero_division=1)
    ours = [score(SetF1, one, other) for one, other in zip(given, wanted, strict=True)]
    assert sum(ours) / len(ours) == pytest.approx(reference, abs=1e-12)
