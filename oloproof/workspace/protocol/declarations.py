"""What a job may declare. The client, the server and the worker each hold it to this."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from oloproof.config.plan import Plan
from oloproof.config.project import ProjectConfig
from oloproof.errors import ConfigError, FieldPath, within
from oloproof.evaluators import Cascade, CustomEvaluator, Evaluator, JsonSchema
from oloproof.evaluators.judges.base import ModelJudge
from oloproof.evaluators.judges.text import TextJudge
from oloproof.evaluators.registry import PlugInEntry
from oloproof.masking import SHORTEST_CREDENTIAL, is_credential
from oloproof.models.settings import ModelSettings
from oloproof.network.headers import SECRET_HEADER, VARIABLE
from oloproof.network.http import check_url
from oloproof.settings.loading import convert_settings
from oloproof.workspace.protocol.hosts import host_of
from oloproof.workspace.protocol.jobs import SUITE
from oloproof_events.vocabulary import Category

_ALWAYS_NEEDED = (Category.raw_inputs, Category.raw_outputs, Category.system_config)


class Destination(NamedTuple):
    """An address that a job calls, and the credentials that it would send there."""

    url: str
    field: FieldPath
    needs: tuple[str, ...]
    may_use: tuple[str, ...] = ()

    @property
    def host(self) -> str:
        return host_of(self.url)


def _evaluators(config: ProjectConfig) -> Iterator[tuple[FieldPath, Evaluator]]:
    for at, evaluator in enumerate(config.evaluators):
        yield ("evaluators", at), evaluator
        if isinstance(evaluator, Cascade):
            yield ("evaluators", at, "first"), evaluator.first
            yield ("evaluators", at, "then"), evaluator.then


def _variables(headers: dict[str, str]) -> tuple[str, ...]:
    return tuple(name for value in headers.values() for name in VARIABLE.findall(value))


def _model_destination(model: ModelSettings, field: FieldPath) -> Destination:
    key, named = (model.key_variable,), _variables(model.headers)
    if model.needs_key or model.api_key_env:
        return Destination(model.address, field, key + named)
    return Destination(model.address, field, named, key)


def _models(config: ProjectConfig) -> Iterator[tuple[FieldPath, ModelSettings]]:
    if prompt := config.system.prompt:
        with within("system", "prompt"):
            model = prompt.model_settings()
        yield ("system", "prompt"), model
    for field, judge in _evaluators(config):
        if isinstance(judge, ModelJudge):
            yield field, judge.model_settings


def starts_a_program(setting: str, *field: str | int) -> ConfigError:
    return ConfigError(
        f"a job starts no program, so it cannot have `{setting}`. Remove it, or run the suite "
        "yourself with `oloproof run --push`.",
        *field,
    )


def destinations(config: ProjectConfig) -> Iterator[Destination]:
    if http := config.system.http:
        yield Destination(http.url, ("system", "http", "url"), _variables(http.headers))
    for field, model in _models(config):
        yield _model_destination(model, field)


def refuse_python(config: ProjectConfig) -> None:
    """It imports nothing, so it comes before anything else is done with a declaration."""
    system = config.system
    if system.command:
        raise starts_a_program("command", "system", "command")
    if system.http and system.http.start:
        raise starts_a_program("http.start", "system", "http", "start")
    if system.prompt and system.prompt.api_key_command:
        raise starts_a_program("api_key_command", "system", "prompt", "api_key_command")
    if system.callable or system.rag or not (system.http or system.prompt or system.recorded):
        raise ConfigError(
            "a job runs no Python, so its system is `http`, `prompt` or `recorded`. Serve the "
            "system over HTTP, or run it yourself with `oloproof run --push`.",
            "system",
        )
    for field, evaluator in _evaluators(config):
        if isinstance(evaluator, ModelJudge) and evaluator.api_key_command:
            raise starts_a_program("api_key_command", *field, "api_key_command")
        if isinstance(evaluator, CustomEvaluator | PlugInEntry):
            raise ConfigError(
                "a job runs no Python, so it has no custom evaluator or plug-in. Use built-in "
                "evaluators and judges, or run it yourself with `oloproof run --push`.",
                *field,
            )


def _refuse_files(config: ProjectConfig) -> None:
    prompt = config.system.prompt
    named = {
        "template_file": prompt and prompt.template_file is not None,
        "tools": prompt and isinstance(prompt.tools, str),
        "response_schema": prompt and isinstance(prompt.response_schema, str),
        "dataset": config.dataset != SUITE,
        "code_paths": config.system.code_paths,
        "validations": config.validations,
        "schema": any(
            isinstance(e, JsonSchema) and isinstance(e.schema, str) for _, e in _evaluators(config)
        ),
        "rubric_file": any(
            isinstance(e, TextJudge) and e.rubric_file is not None for _, e in _evaluators(config)
        ),
    }
    for name in filter(named.get, named):
        raise ConfigError(
            f"`{name}` names a file, and a job reads none of the worker's. Submit it with "
            "`oloproof run --cloud`, which sends what the files hold."
        )


def _is_secret(name: str, value: str) -> bool:
    written_out = len(value) >= SHORTEST_CREDENTIAL and not VARIABLE.search(value)
    return written_out and bool(SECRET_HEADER.search(name))


def _holds_secret(value: Any, name: str = "") -> bool:
    """A template holds none itself, whatever its name."""
    if isinstance(value, dict):
        return any(_holds_secret(child, str(key)) for key, child in value.items())
    if isinstance(value, list | tuple):
        return any(_holds_secret(child, name) for child in value)
    return isinstance(value, str) and "{{" not in value and is_credential(name, value)


def refuse_unsafe_requests(config: ProjectConfig) -> None:
    """The workspace keeps a declaration as it is, so no secret may be written out in one."""
    written_out = (
        "a secret is written out here, and the workspace would store it. Save it with `oloproof "
        "credentials set NAME`, and name it as ${NAME} in a header, or in `api_key_env`."
    )
    for place in destinations(config):
        with within(*place.field):
            check_url(place.url)
            host_of(place.url)
            parts = urlsplit(place.url)
            if "@" in parts.netloc or any(_is_secret(*pair) for pair in parse_qsl(parts.query)):
                raise ConfigError(written_out)
    headers = [(field, model.headers) for field, model in _models(config)]
    if http := config.system.http:
        headers.append((("system", "http"), http.headers))
    for field, given in headers:
        for name, value in given.items():
            with within(*field, "headers", name):
                if name.lower() == "host":
                    raise ConfigError("a job sets no Host header, which could reach another site.")
                if _is_secret(name, value):
                    raise ConfigError(written_out)
    for field, model in _models(config):
        if _holds_secret(model.parameters):
            raise ConfigError(written_out, *field, "parameters")
    filled_in = {"params": config.system.params, "http": http and http.body}
    for name, values in filled_in.items():
        if _holds_secret(values):
            raise ConfigError(written_out, "system", name)


def read_declaration(declared: dict[str, Any]) -> ProjectConfig:
    """One that names no code, no file and no secret's value."""
    config = convert_settings(declared, ProjectConfig)
    refuse_python(config)
    _refuse_files(config)
    refuse_unsafe_requests(config)
    return config


def check_egress(plan: Plan, egress: Collection[Category], fix: str) -> None:
    """A worker gets the suite through the workspace, and so does the one that takes over."""
    reads_artifacts = any(e.artifact_kinds for e in plan.evaluators) or any(
        part.needs for part in plan.dimensions
    )
    needed = (*_ALWAYS_NEEDED, *[Category.artifacts] * reads_artifacts)
    if any("trajectory" in evaluator.also_shown for evaluator in plan.evaluators):
        needed += (Category.span_names,)  # without them, a judge would see tools with no names
    if absent := [category for category in needed if category not in egress]:
        raise ConfigError(f"A job has to send {', '.join(absent)} to the workspace. {fix}")


def hosts_called(config: ProjectConfig) -> tuple[str, ...]:
    return tuple(sorted({place.host for place in destinations(config)}))


def check_allowed(hosts: Collection[str], allowed: Collection[str]) -> None:
    if barred := [host for host in hosts if host not in allowed]:
        options = " ".join(f"--allow-host {host}" for host in barred)
        raise ConfigError(
            f"The job calls {', '.join(barred)}, which is not on the worker's allow list. Its "
            f"operator can start it with `{options}`."
        )
