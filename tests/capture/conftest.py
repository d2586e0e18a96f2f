import pytest
from model_stand_in import ModelStandIn


@pytest.fixture
def server(project, monkeypatch):
    """A model server, which is where the openai package sends by default, here and in the CLI."""
    with ModelStandIn() as stand_in:
        for name, value in {
            "OPENAI_BASE_URL": f"{stand_in.url}/v1",
            "OPENAI_API_KEY": "sk-stand-in-0123456789",
            "NO_PROXY": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        yield stand_in
