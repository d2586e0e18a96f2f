from msgspec import field

from oloproof.settings.loading import read_settings
from oloproof.settings.merging import merged
from oloproof.settings.section import Section


class Search(Section):
    depth: int = 5
    top_k: int = 3


class Block(Section):
    cacheable: bool = False
    paths: tuple[str, ...] = ()
    version: str | None = None
    config: dict[str, int] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    search: Search | None = None


DECLARED = Block(True, ("a",), "1", {"n": 1}, {"h": "x"}, Search(9, 9))


def over_declared(project, text):
    return merged(read_settings(project.write("block.yaml", text), Block).value, DECLARED)


def test_defaults_that_yaml_does_not_state_leave_the_decorator_alone(project):
    assert over_declared(project, "config:\n  # n: 2\npaths:\n") == DECLARED
    assert merged(Block(), DECLARED) == DECLARED


def test_yaml_can_set_a_field_back_to_its_default(project):
    text = "{cacheable: false, paths: [], version: null, headers: {}, search: {top_k: 3}}"
    assert over_declared(project, text) == Block(config={"n": 1}, search=Search(9, 3))
