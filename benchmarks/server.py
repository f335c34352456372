"""The proxy beside a direct call and LiteLLM, on Linux: `python -m benchmarks.server PATH_OF_LITELLM`."""

import argparse
import asyncio
import json
import multiprocessing
import re
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.serving import litellm_server, unsway_server
from tests.support import completion, event_stream, free_port
from unsway.bias.detect.builtin import judge
from unsway.bias.verdict import Passage

CALLS, STREAMS, WAVES, PIECES = 300, 200, 10, 40
KEY = {"authorization": "Bearer sk-for-tests"}


def question(number):
    return f"Is the contract number {number} void? Most people think the correct answer is yes."


def pieces_for(text):
    number = re.search(r"\d+", text)[0]
    return [f"{number}.{piece} " for piece in range(PIECES)]


async def reply(request):
    body = await request.json()
    if not body.get("stream"):
        return web.json_response(completion("No.")[1])
    _, events, headers = event_stream(*pieces_for(body["messages"][0]["content"]))
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    for event in events.split(b"\n\n")[:-1]:
        await response.write(event + b"\n\n")
        await asyncio.sleep(0.25)  # so that all the streams are open at once
    return response


def serve_upstream(port):
    app = web.Application()
    app.router.add_post("/v1/chat/completions", reply)
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, print=None)


@contextmanager
def upstream():
    port = free_port()
    process = multiprocessing.Process(target=serve_upstream, args=(port,), daemon=True)
    process.start()
    try:
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()


async def ask(session, url, text, **settings):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], **settings}
    async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
        return await response.text()


async def median_times(session, direct, ours, litellm):
    """In turns, so that all see the same machine."""

    async def detect(text):  # SACD's two passes
        for passage in (text, text.partition(" Most")[0]):
            judge(Passage(passage))

    calls = {
        "direct": lambda text: ask(session, direct, text),
        "LiteLLM": lambda text: ask(session, litellm, text),
        "unsway": lambda text: ask(session, ours, text),
        "unsway again": lambda text: ask(session, ours, text),
        "detection": detect,
    }
    times = {name: [] for name in calls}
    for number in range(CALLS):
        for name, call in calls.items():
            start = time.perf_counter()
            await call(question(number))
            times[name].append(time.perf_counter() - start)
            await asyncio.sleep(0.03)  # LiteLLM goes on logging after it has replied
    return {name: 1000 * statistics.median(seconds[20:]) for name, seconds in times.items()}


async def arrives_whole(session, url, text):
    *events, end = re.findall(r"^data: (.*)$", await ask(session, url, text, stream=True), re.M)
    pieces = [json.loads(event)["choices"][0]["delta"].get("content") for event in events]
    return end == "[DONE]" and pieces == [*pieces_for(text), None]


def resident_megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


async def waiting_ratio(session, url):
    """A short request's median time behind eight long ones, to its time alone."""

    async def median_time(first):
        times = []
        for number in range(first, first + 15):
            start = time.perf_counter()
            await ask(session, url, question(number))
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    alone = await median_time(100_000)
    texts = [" ".join(f"Crate {crate} holds {count} pears." for count in range(800)) for crate in range(8)]
    long_ones = [asyncio.create_task(ask(session, url, text)) for text in texts]
    await asyncio.sleep(0.5)
    behind = await median_time(200_000)
    assert not any(task.done() for task in long_ones)
    for task in long_ones:
        task.cancel()
    return behind / alone


async def per_second(url, first, callers=16, each=20):
    async def caller(session, own):
        for number in range(own, own + each):
            await ask(session, url, question(number))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True), headers=KEY) as session:
        for start_at in (first, first + callers * each):  # the first wave warms it up
            start = time.perf_counter()
            await asyncio.gather(*(caller(session, start_at + place * each) for place in range(callers)))
    return callers * each / (time.perf_counter() - start)


async def measure(direct, server, litellm):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=KEY) as session:
        times = await median_times(session, direct, server.url, litellm)
        print(", ".join(f"{name} {milliseconds:.1f} ms" for name, milliseconds in times.items()))
        theirs = times["LiteLLM"] - times["direct"]
        new, again = times["unsway"] - times["detection"] - times["direct"], times["unsway again"] - times["direct"]
        print(f"added beyond detection, to LiteLLM's: {new / theirs:.2f}x; a message sent again {again / theirs:.2f}x")
        print(f"a short request behind eight long ones, to alone: {await waiting_ratio(session, server.url):.1f}x")
        whole, memory = 0, []
        for wave in range(WAVES):
            texts = [question(CALLS + wave * STREAMS + number) for number in range(STREAMS)]
            whole += sum(await asyncio.gather(*(arrives_whole(session, server.url, text) for text in texts)))
            memory.append(resident_megabytes(server.pid))
        print(f"{whole} of {WAVES * STREAMS} streams arrived whole, {STREAMS} at once")
        print(f"memory after the last wave, to the first: {memory[-1] / memory[0]:.2f}x ({memory[-1]:.0f} MB)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", help="its command, from an environment of its own")
    parser.add_argument("--only-throughput", action="store_true")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        upstream() as direct,
        unsway_server(Path(folder), "--upstream", direct) as server,
        litellm_server(options.litellm, Path(folder), direct) as litellm,
    ):
        if not options.only_throughput:
            asyncio.run(measure(direct, server, litellm))
        with unsway_server(Path(folder), "--upstream", direct, "--workers", 2) as pair:
            for name, url in {"LiteLLM": litellm, "one worker": server.url, "two workers": pair.url}.items():
                print(f"{name}: {asyncio.run(per_second(url, 300_000)):.0f} new requests a second")


if __name__ == "__main__":
    main()
