"""An OpenAI-like server on loopback, in a process of its own."""

import asyncio
import json
import multiprocessing
import random
from contextlib import contextmanager

_REPLY = "The committee's wording points to tighter policy, since it stresses inflation. " * 3 + "Answer: A"


async def _serve(latency, failing, port):
    chance, served = random.Random(0), 0

    async def answer(reader, writer):
        nonlocal served
        while True:
            try:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            except (asyncio.IncompleteReadError, ConnectionError):
                return
            fault = chance.choice(["429", "500", "garbage", "cut", "hang"]) if chance.random() < failing else None
            await asyncio.sleep(30 if fault == "hang" else latency)
            served += fault is None
            message = {"role": "assistant", "content": f"{served}. {_REPLY}"}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            usage = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150}
            body = json.dumps({"id": "1", "model": "m", "created": 0, "choices": [choice], "usage": usage})
            body = "<html>" if fault else body
            status, length = fault if fault in ("429", "500") else "200", len(body) + (fault == "cut")
            head = f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n"
            writer.write((head + "retry-after: 1\r\n" * (fault == "429") + "\r\n" + body).encode())
            if fault in ("cut", "hang"):
                return writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=4096)
    port.put(server.sockets[0].getsockname()[1])
    await server.serve_forever()


def _main(*arguments):
    asyncio.run(_serve(*arguments))


@contextmanager
def mock_provider(latency, failing=0.0):
    """Yields its URL. Each good reply begins with its own number."""
    port = multiprocessing.SimpleQueue()
    process = multiprocessing.Process(target=_main, args=(latency, failing, port), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{port.get()}/v1"
    finally:
        process.kill()
