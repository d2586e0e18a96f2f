import os

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def lookup(order: int) -> str:
    """Where an order is."""
    return "shipped"


model = ChatOpenAI(
    model="chat",
    base_url=f"{os.environ['MODEL_URL']}/v1",
    api_key=os.environ["MODEL_KEY"],
    stream_usage=True,
).bind_tools([lookup])
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([lookup]))
builder.add_edge(START, "model").add_edge("tools", "model")
graph = builder.add_conditional_edges("model", tools_condition).compile()


def answer(question):
    return graph.invoke({"messages": [question]})["messages"][-1].content


async def answer_streamed(question):
    chunks = graph.astream({"messages": [question]}, stream_mode="messages")
    return "".join([chunk.content async for chunk, _ in chunks])
