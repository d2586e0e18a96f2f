import os

import ollama


def lookup(order: int) -> str:
    """Where an order is."""
    return "shipped"


client = ollama.Client(os.environ["MODEL_URL"])


def answer(question):
    messages = [{"role": "user", "content": question}]
    first = client.chat("chat", messages, tools=[lookup]).message
    messages += [first, {"role": "tool", "tool_name": "lookup", "content": "shipped"}]
    chunks = client.chat("chat", messages, tools=[lookup], stream=True)
    return "".join(chunk.message.content for chunk in chunks)
