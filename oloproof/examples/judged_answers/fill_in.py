"""Fills in a label sheet, as a person would in a spreadsheet: python fill_in.py labels.csv

It is only for this example. Labels that a script gives say nothing of a real judge.
"""

import csv
import json
import sys

with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))
for row in rows:
    accepts = "send it back" in row["output"]
    row["passed"] = "pass" if accepts == json.loads(row["expected"]).startswith("Yes") else "fail"
with open(sys.argv[1], "w", encoding="utf-8-sig", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
