"""Prepare a project that gates a small intent classifier on the BANKING77 test questions.

    python tools/banking77.py DATA OUTPUT && cd OUTPUT && oloproof run && oloproof inspect

DATA holds banking77-train.csv and banking77-test.csv (Casanueva et al. 2020, PolyAI, CC BY 4.0).
The count that this prints comes from scikit-learn alone; the run must give the same. The project
reads a copy of the test file as it is, and `--config jsonl.yaml` reads the cases as JSON lines.
There the classifier also gives a confidence, so the report shows its calibration.
"""

import argparse
import csv
import json
import pickle
import shutil
from pathlib import Path

from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

TEST = "banking77-test.csv"
APP = """\
import pickle
from pathlib import Path

from scipy.special import softmax

MODEL = pickle.loads(Path(__file__).with_name("model.pickle").read_bytes())


def classify(question):
    return MODEL.predict([question])[0]


def with_confidence(question):
    chances = softmax(5 * MODEL.decision_function([question])[0])
    return {"label": MODEL.classes_[chances.argmax()], "score": chances.max()}
"""
CONFIG = """\
project: banking77
dataset: {dataset}
system:
  name: tfidf-svm
  callable: app:classify
evaluators:
  - type: exact_match
    criterion: intent
"""
WITH_CONFIDENCE = """\
project: banking77
dataset: cases.jsonl
system:
  name: tfidf-svm
  callable: app:with_confidence
predictive:
  average: macro
evaluators:
  - type: predictive_correct
    criterion: intent
"""
POLICY = """\
rules:
  - id: intent-floor
    metric: intent
    min: 0.85
"""


def read(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["category"] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    try:
        training, test = read(options.data / "banking77-train.csv"), read(options.data / TEST)
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    if options.output.exists() and any(options.output.iterdir()):
        parser.error(f"{options.output} is not empty")

    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC(random_state=0))
    model.fit(*training)
    questions, intents = test
    cases = (
        json.dumps({"id": f"q{at}", "input": question, "expected": {"label": intent}}) + "\n"
        for at, (question, intent) in enumerate(zip(questions, intents, strict=True), 1)
    )
    files = {
        "app.py": APP,
        "oloproof.yaml": CONFIG.format(
            dataset=f"{{path: {TEST}, input: text, expected: category}}"
        ),
        "jsonl.yaml": WITH_CONFIDENCE,
        "release.yaml": POLICY,
        "cases.jsonl": "".join(cases),
    }
    options.output.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (options.output / name).write_text(text, "utf-8")
    (options.output / "model.pickle").write_bytes(pickle.dumps(model))
    shutil.copyfile(options.data / TEST, options.output / TEST)

    predicted = model.predict(questions)
    right = accuracy_score(intents, predicted, normalize=False)
    print(f"scikit-learn counts {right:.0f} / {len(intents)} right")
    sure = softmax(5 * model.decision_function(questions), axis=1).max(1) >= 0.9
    print(f"{sure.sum()} answers are 90% sure, and {(predicted == intents)[sure].mean():.1%} right")
    print(f"macro F1 {f1_score(intents, predicted, average='macro'):.1%}")


if __name__ == "__main__":
    main()
