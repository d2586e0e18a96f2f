import json
import os

import requests

URL = f"{os.environ['MODEL_URL']}/api/chat"
REQUEST = {"model": "chat", "tools": [{"type": "function", "function": {"name": "lookup"}}]}


def answer(question):
    messages = [{"role": "user", "content": question}]
    first = requests.post(URL, json=REQUEST | {"messages": messages, "stream": False}).json()
    messages += [first["message"], {"role": "tool", "content": "shipped"}]
    with requests.post(URL, json=REQUEST | {"messages": messages}, stream=True) as reply:
        return "".join(json.loads(line)["message"]["content"] for line in reply.iter_lines())
