import os

from openai import OpenAI

client = OpenAI(base_url=f"{os.environ['MODEL_URL']}/v1", api_key=os.environ["MODEL_KEY"])


def answer(question):
    messages = [{"role": "user", "content": question}]
    request = {"model": "small", "max_tokens": 12, "temperature": 1}
    draft = client.chat.completions.create(messages=messages, **request).choices[0].message.content
    messages += [{"role": "assistant", "content": draft}, {"role": "user", "content": "Shorter."}]
    chunks = client.chat.completions.create(
        messages=messages, stream=True, stream_options={"include_usage": True}, **request
    )
    return draft + "".join(c.choices[0].delta.content or "" for c in chunks if c.choices)
