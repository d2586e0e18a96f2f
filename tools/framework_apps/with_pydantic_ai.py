import os

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider


def lookup(order: int) -> str:
    """Where an order is."""
    return "shipped"


trace.set_tracer_provider(TracerProvider())  # with no exporter
Agent.instrument_all()
URL, KEY = os.environ["MODEL_URL"], os.environ["MODEL_KEY"]
chat = OpenAIChatModel("chat", provider=OpenAIProvider(base_url=f"{URL}/v1", api_key=KEY))
gemini = GoogleModel("chat", provider=GoogleProvider(base_url=URL, api_key=KEY))


async def answer(question):
    return (await Agent(chat, name="support", tools=[lookup]).run(question)).output


async def answer_streamed(question):
    async with Agent(gemini, name="support", tools=[lookup]).run_stream(question) as result:
        return await result.get_output()
