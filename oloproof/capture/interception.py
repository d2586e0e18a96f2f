"""Sends a hooked client's request, through an `Exchange` if it is a call to a model."""

import time
from typing import Any

from msgspec import json

from oloproof.capture import scope
from oloproof.capture.calls import ModelCall
from oloproof.capture.choice import choose
from oloproof.capture.exchange import ClientRequest, Exchange
from oloproof.capture.keys import behaviour_headers, meaning_of, short_digest
from oloproof.capture.protocols import model_address
from oloproof.capture.spans import current_span_id
from oloproof.masking import mask_json, register_settings, without_credentials

_decode = json.Decoder(dict).decode


def _intercept(request: ClientRequest) -> Exchange | None:
    """None for traffic that is no model call, which the hook passes on untouched."""
    try:
        return _exchange_for(request, scope.current_scope.get())
    except Exception:
        scope.Strays.count += 1  # a call may have been missed, so usage is no longer known
        return None


def _exchange_for(request: ClientRequest, owner: scope.CallScope | None) -> Exchange | None:
    tape = owner.open_tape() if owner else None
    address = model_address(request.url) if request.method == "POST" else None
    wire, body = address.wire if address else None, b""
    fields: dict[str, Any] = {}
    if wire and wire.one_of:
        try:
            fields = _decode(body := request.body())
        except ValueError:
            if tape:  # such as a compressed body, which may well be a model call
                tape.result.complete = False
    if not address or not wire or (wire.one_of and not any(map(fields.__contains__, wire.one_of))):
        if tape and tape.reply_ids:
            tape.notice_ids(request.url)
        return None
    model = address.model or fields.get("model")
    headers = behaviour_headers(request.headers())
    if stateful := wire.is_stateful(fields):
        for name in ("tools", "mcp_servers", "data_sources"):
            register_settings(fields.get(name), name)
    call = ModelCall(
        protocol=wire.protocol,
        url=without_credentials(address.url),
        host=f"{address.host}:{address.port}",
        model=model if isinstance(model, str) else None,
        request=mask_json(body).decode(),
    )
    if not tape or tape.closed:
        scope.Strays.count += not (tape and tape.result.timed_out)
        tape = None
    else:
        call.offers_tools, call.span_id = wire.offers_tools(fields), current_span_id()
        if tape.result.calls:
            call.tool_results = wire.tool_results(fields)
        salt, route = tape.rules.salt, json.encode([address.base, wire.protocol, model, headers])
        call.route = short_digest(salt, route)
        if stateful:
            tape.notice_ids(call.request)
        else:
            meaning = b"%b %b %b" % (route, address.url.encode(), meaning_of(wire, fields))
            call.key, call.replayable = tape.key_for(meaning), tape.rules.covers(address)
    for listener in scope.on_model_call:
        listener(call.replayable)
    return Exchange(request, address, call, tape)


def send(request: ClientRequest) -> Any:
    if not (exchange := _intercept(request)):
        return request.send()
    token = scope.sending.set(exchange.call.replayable)
    try:
        for step in choose(exchange, blocking=True):
            if isinstance(step, Exchange):
                try:
                    request.drain(_watched(step, request.send()))
                except Exception as error:
                    step.failed(error)
            else:
                time.sleep(step)
        response = exchange.replayed_response() if exchange.replaying else request.send()
        return _watched(exchange, response)
    except BaseException as error:
        exchange.failed(error)
        raise
    finally:
        scope.sending.reset(token)


async def send_async(request: ClientRequest) -> Any:
    if not (exchange := _intercept(request)):
        return await request.send()
    token = scope.sending.set(exchange.call.replayable)
    try:
        for step in choose(exchange, blocking=False):
            if isinstance(step, Exchange):
                try:
                    await request.drain(_watched(step, await request.send()))
                except Exception as error:
                    step.failed(error)
            else:
                import anyio

                await anyio.sleep(step)
        response = exchange.replayed_response() if exchange.replaying else await request.send()
        return _watched(exchange, response)
    except BaseException as error:
        exchange.failed(error)
        raise
    finally:
        scope.sending.reset(token)


def _watched(exchange: Exchange, response: Any) -> Any:
    try:
        exchange.request.watch(response, exchange)
    except Exception:
        if exchange.replaying:
            raise
        exchange.call.key = None  # a fault of ours must not break the app's call
    return response
