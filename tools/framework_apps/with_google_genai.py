import os

from google import genai


def lookup(order: int) -> str:
    """Where an order is."""
    return "shipped"


client = genai.Client(
    api_key=os.environ["MODEL_KEY"], http_options={"base_url": os.environ["MODEL_URL"]}
)
REQUEST = {"model": "chat", "config": {"tools": [lookup]}}


def answer(question):
    return client.models.generate_content(contents=question, **REQUEST).text


async def answer_async(question):
    return (await client.aio.models.generate_content(contents=question, **REQUEST)).text


async def answer_streamed(question):
    chunks = await client.aio.models.generate_content_stream(contents=question, **REQUEST)
    return "".join([chunk.text or "" async for chunk in chunks])
