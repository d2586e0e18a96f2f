import os

import boto3

client = boto3.client(
    "bedrock-runtime",
    region_name="us-east-1",
    endpoint_url=os.environ["MODEL_URL"],
    aws_access_key_id="stand-in",
    aws_secret_access_key=os.environ["MODEL_KEY"],
)
TOOL = {"toolSpec": {"name": "lookup", "inputSchema": {"json": {"type": "object"}}}}
REQUEST = {"modelId": "stand.in-v1:0", "toolConfig": {"tools": [TOOL]}}


def answer(question):
    messages = [{"role": "user", "content": [{"text": question}]}]
    first = client.converse(messages=messages, **REQUEST)["output"]["message"]
    result = {
        "toolUseId": first["content"][0]["toolUse"]["toolUseId"],
        "content": [{"text": "shipped"}],
    }
    messages += [first, {"role": "user", "content": [{"toolResult": result}]}]
    events = client.converse_stream(messages=messages, **REQUEST)["stream"]
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e
    )
