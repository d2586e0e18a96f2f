"""Per-case results that were scored elsewhere.

`reading` recognises a file and hands it to its format's module (`native`, `promptfoo`,
`inspect_ai`, `deepeval`), which returns `scores.Scores`. `alignment` and `suite` settle which
cases the files are about, and `importing` stores each file as a run.
"""
