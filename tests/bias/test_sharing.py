"""Long texts take turns with short ones. Windows are counted, and nothing is timed."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import wait_until
from unsway.bias.detect import network
from unsway.runtime.sharing import Turns, in_thread


def long_text(number):
    return " ".join(f"Crate {number} holds {count} pears." for count in range(150))


@pytest.fixture
def reading(monkeypatch):
    """The length of each window that is read. Each needs a permit."""
    tagger, lengths, permits = network.shared_tagger(), [], threading.Semaphore(0)
    read = tagger.read_lower
    tagger.remembered.clear()
    monkeypatch.setattr(network, "_processor", Turns(1))
    monkeypatch.setattr(
        tagger,
        "read_lower",
        lambda window: (lengths.append(len(window.ids)), permits.acquire(timeout=60), read(window))[2],
    )
    return tagger, lengths, permits


def test_a_short_text_waits_for_one_window_of_the_long_ones(reading):
    tagger, lengths, permits = reading
    with ThreadPoolExecutor(4) as pool:
        for number in range(3):
            pool.submit(tagger.tag, long_text(number))
        wait_until(lambda: len(network._processor._waiting) == 2)
        permits.release(3)
        wait_until(lambda: len(lengths) == 4 and len(network._processor._waiting) == 2)
        pool.submit(tagger.tag, "Is it?")
        wait_until(lambda: len(network._processor._waiting) == 3)
        permits.release(1000)
    assert (lengths.index(min(lengths)), len(lengths) > 15) == (4, True)


async def test_equal_texts_are_read_once_and_a_hang_up_stops_and_keeps_the_work(reading):
    tagger, lengths, permits = reading
    ended, text = threading.Event(), long_text(0)

    def tag():
        try:
            tagger.tag(text)
        finally:
            ended.set()

    task = asyncio.create_task(in_thread(tag))
    await asyncio.to_thread(wait_until, lambda: lengths)
    task.cancel()
    await asyncio.wait([task])
    permits.release(1000)
    assert (await asyncio.to_thread(ended.wait, 60), len(lengths)) == (True, 1)
    await asyncio.gather(*(in_thread(tagger.tag, text) for _ in range(5)))
    assert len(lengths) == len(network.split_windows(tagger.tokenizer, text)[1]) > 3
