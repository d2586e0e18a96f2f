import os

from agents import Agent, Runner, function_tool, set_default_openai_client, set_tracing_disabled
from openai import AsyncOpenAI


@function_tool
def lookup(order: int) -> str:
    """Where an order is."""
    return "shipped"


set_tracing_disabled(True)
client = AsyncOpenAI(base_url=f"{os.environ['MODEL_URL']}/v1", api_key=os.environ["MODEL_KEY"])
set_default_openai_client(client, use_for_tracing=False)
agent = Agent(name="support", model="chat", tools=[lookup])


async def answer(question):
    return (await Runner.run(agent, question)).final_output


async def answer_streamed(question):
    result = Runner.run_streamed(agent, question)
    async for _ in result.stream_events():
        pass
    return result.final_output
