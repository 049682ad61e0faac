"""A streaming loop on the OpenAI SDK that writes logprobs as JSON lines: with_openai_sdk.py URL"""

import asyncio
import json
import sys
from pathlib import Path

from openai import AsyncOpenAI


async def ask(client, problem, output):
    stream = await client.chat.completions.create(
        model="scripted",
        messages=[{"role": "user", "content": problem}],
        stream=True,
        logprobs=True,
        top_logprobs=20,
    )
    async for chunk in stream:
        if chunk.choices and chunk.choices[0].logprobs:
            for entry in chunk.choices[0].logprobs.content:
                top = [{"token": t.token, "logprob": t.logprob} for t in entry.top_logprobs]
                line = {"token": entry.token, "logprob": entry.logprob, "top_logprobs": top}
                output.write(json.dumps(line) + "\n")


async def main():
    client = AsyncOpenAI(base_url=sys.argv[1], api_key="none")
    problems = [
        json.loads(line)["problem"] for line in Path("tasks.jsonl").read_text().splitlines()
    ]
    with Path("logprobs.jsonl").open("w") as output:
        await asyncio.gather(*(ask(client, problem, output) for problem in problems))


asyncio.run(main())
