"""Mistakes in starting the server."""


def test_mistakes_in_starting_are_named(project, served, tmp_path):
    mistakes = {
        "Another server": ["--data", served.data],
        "Cannot listen": ["--data", tmp_path, "--port", served.port],
        "go together": ["--data", tmp_path, "--certfile", "a.pem"],
        "Cannot use --certfile": ["--data", tmp_path, "--certfile", "a.pem", "--keyfile", "a.pem"],
    }
    for words, options in mistakes.items():
        assert words in project.call("serve", *options, expect=2).err
