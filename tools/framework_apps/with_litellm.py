import os

import litellm

litellm.telemetry = False
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]
URL, REQUEST = os.environ["MODEL_URL"], {"api_key": os.environ["MODEL_KEY"], "tools": TOOLS}


def result_of(message):
    return {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "shipped"}


def answer(question):
    request = REQUEST | {"model": "openai/chat", "api_base": f"{URL}/v1"}
    messages = [{"role": "user", "content": question}]
    first = litellm.completion(messages=messages, **request).choices[0].message
    messages += [first, result_of(first)]
    return litellm.completion(messages=messages, **request).choices[0].message.content


async def answer_async(question):
    request = REQUEST | {"model": "anthropic/chat", "api_base": URL}
    messages = [{"role": "user", "content": question}]
    first = (await litellm.acompletion(messages=messages, **request)).choices[0].message
    messages += [first, result_of(first)]
    chunks = await litellm.acompletion(messages=messages, stream=True, **request)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
