"""From a `prompt:` block to the messages of each case."""

from pathlib import Path
from typing import Any

from msgspec import structs

from oloproof.errors import ConfigError, within
from oloproof.files.text import read_text
from oloproof.models.messages import Message, Tool, check_message, is_conversation
from oloproof.settings.loading import convert_settings, read_settings
from oloproof.systems.settings import PromptSettings
from oloproof.systems.templates import Render, Templates, lone_expression

_STRUCTURED = (".yaml", ".yml", ".json")
_MAX_MEGABYTES = 8


class FilledPrompt:
    """A block with its `params` filled in and its files read, but for the template's own text."""

    def __init__(self, written: PromptSettings, templates: Templates, root: Path) -> None:
        self._written, self._templates, self._root = written, templates, root
        self.files: list[Path] = []
        self.template_name: str | None = None
        names = ("provider", "model", "base_url", "api_key_env")
        filled = {
            name: templates.setting(value, name, as_text=True)
            for name in names
            if (value := getattr(written, name)) is not None
        }
        self.settings = structs.replace(
            written,
            **filled,
            template=self._template(),
            template_file=None,
            tools=self._inline("tools", list[dict[str, Any]]),
            response_schema=self._inline("response_schema", dict[str, Any]),
        )

    def _file(self, field: str) -> Path:
        name = self._templates.setting(getattr(self._written, field), field, as_text=True)
        path: Path = self._root / name
        if not path.is_file():
            raise ConfigError(f"there is no file {name} in {self._root}. Check the path.", field)
        self.files.append(path)
        return path

    def _inline(self, field: str, shape: Any) -> Any:
        written = getattr(self._written, field)
        return (
            read_settings(self._file(field), shape).value if isinstance(written, str) else written
        )

    def _template(self) -> Any:
        template = self._written.template
        if self._written.template_file is not None:
            path = self._file("template_file")
            self.template_name = path.name
            if path.suffix.lower() in _STRUCTURED:
                return read_settings(path, list[Message]).value
            return read_text(path, _MAX_MEGABYTES).replace("\r\n", "\n").removesuffix("\n")
        # A template that is nothing but a parameter names the template, which a sweep then varies.
        lone = lone_expression(template) if isinstance(template, str) else None
        if lone and lone.startswith("params.") and lone.removeprefix("params.").isidentifier():
            chosen = self._templates.setting(template, "template")
            with within("template"):
                return convert_settings(chosen, str if isinstance(chosen, str) else list[Message])
        return template


def tools_of(written: Any) -> list[Tool]:
    """Each is a function, bare or wrapped as OpenAI's and Anthropic's clients write it."""
    tools = []
    for number, entry in enumerate(written or ()):
        tool = entry.get("function", entry)
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
            raise ConfigError(
                "a tool needs a `name`, and may have a `description` and `parameters`.",
                "tools",
                number,
            )
        renamed = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
        tools.append({key: value for key, value in renamed.items() if key != "type"})
    return tools


class PromptTemplate:
    """An input that is a conversation is sent as it is: in place of a message that is only
    `{{ input }}`, or else after the messages of a template that does not read it."""

    def __init__(self, template: Any, templates: Templates, file: str | None) -> None:
        self._name = file or "the template"
        self._messages: list[tuple[Message, Render]] = []
        self._is_text = isinstance(template, str)
        written = [{"role": "user", "content": template}] if self._is_text else template or []
        for number, message in enumerate(written):
            with within(*([] if file or self._is_text else [number])):
                check_message(message)
                self._messages.append((message, _content(message.get("content"), templates, file)))
        self.reads_input = templates.reads_input

    def messages(self, given: Any) -> list[Message]:
        if is_conversation(given):
            return self._around(given)
        if self.reads_input:
            return [message | {"content": fill(given)} for message, fill in self._messages]
        if self._messages:
            raise ConfigError(
                f"{self._name} never reads the input, so every case would ask the same. Put "
                "{{ input }} in it, with two braces on each side."
            )
        if not isinstance(given, str):
            raise ConfigError(
                "the input is neither text nor a list of messages, so it needs a `template`."
            )
        return [{"role": "user", "content": given}]

    def _around(self, conversation: list[Message]) -> list[Message]:
        for message in conversation:
            check_message(message)
        messages: list[Message] = []
        for message, fill in self._messages:
            content = message.get("content")
            if isinstance(content, str) and lone_expression(content.strip()) == "input":
                messages += conversation
            elif self._is_text and not self.reads_input:
                messages.append({"role": "system", "content": fill(conversation)})
            else:
                messages.append(message | {"content": fill(conversation)})
        return messages if self.reads_input else messages + conversation


def _content(content: Any, templates: Templates, file: str | None) -> Render:
    if isinstance(content, str):
        return templates.text(content, file)
    if content is None:
        return lambda _: None
    parts = [_part(part, templates, file) for part in content]
    return lambda given: [part(given) for part in parts]


def _part(part: dict[str, Any], templates: Templates, file: str | None) -> Render:
    if not isinstance(part.get("text"), str):
        return templates.value(part)
    text = templates.text(part["text"], file)
    return lambda given: part | {"text": text(given)}
