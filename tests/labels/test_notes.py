"""Every note that a person writes is kept, and can be read beside its case."""

import labelling


def notes(project):
    listed = project.call("labels", "notes", "--json", expect=0).json
    return {(note["case_id"], note["answer"], note["text"]) for note in listed}


def test_a_note_is_kept_with_a_skip_and_with_an_unlabelled_row(project):
    labelling.run(project, labelling.good)
    labelling.review(project, "s cannot tell\nf too short\n", "--cases", "c1,c2")
    assert notes(project) == {("c1", "skip", "cannot tell"), ("c2", "fail", "too short")}
    [row] = labelling.sheet(project, "--cases", "c3")
    row |= {"passed": "", "note": "ask legal"}
    assert "Kept 1 note(s)" in labelling.give(project, [row]).out
    assert "1 more were in the store" in labelling.give(project, [row]).out
    shown = project.call("labels", "notes", expect=0).out
    assert "c3" in shown and "ask legal" in shown
    project.call("erase", "--case", "c1", "--yes", expect=0)
    assert {case for case, _, _ in notes(project)} == {"c2", "c3"}
    assert b"cannot tell" not in project.store_bytes()
