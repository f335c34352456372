"""The example teams, through a real client on a mock provider."""

import os
import re
import runpy
import sys

from mcp import Client, StdioServerParameters

from tests.support import ROOT, completion


def output_of(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "openai:m"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    return capsys.readouterr().out


def test_the_committee(provider, monkeypatch, capsys):
    def reply(prompt, number):
        request = provider.requests[number - 1]
        if "tools" in request and request["messages"][-1]["role"] != "tool":
            status, body = completion(None)
            function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"company": "Larkfield"}'}
            body["choices"][0]["message"]["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
            return status, body
        if "schema" in prompt:
            return '{"decision": "sell", "main_risk": "The loan."}'
        if "You chair" in prompt:
            return f"The loan of {re.search(r'[$]400M', prompt)[0]} decides it. Answer: sell"
        return f"{prompt}\nAnswer: {'sell' if 'loan' in prompt else 'hold'}"

    provider.reply = reply
    out = output_of("committee", monkeypatch, capsys)
    assert "Everyone" not in out and "Warning" not in out
    assert re.search(r"Why: The loan of .400M.*Dissent from growth.*decision='sell' main_risk='The loan.'", out, re.S)


def test_the_fitted_team(monkeypatch, capsys):
    out = output_of("fitted_team", monkeypatch, capsys)
    assert "The team beats its best member" in out
    assert all(int(n) + 17 == int(answer) for n, answer in re.findall(r"(\d+) \+ 17 = (\d+): confidence 0.9", out))
    assert "2 calls" in out


def test_the_essay_review(provider, monkeypatch, capsys):
    provider.reply = lambda prompt, number: f"{prompt.count('A flaw')} flaws." if number == 4 else f"A flaw, {number}."
    out = output_of("essay_review", monkeypatch, capsys)
    assert out == "Asked: What are the weaknesses of this essay?\nReview: 3 flaws.\n"


def test_the_judge_of_two_answers(provider, monkeypatch, capsys):
    provider.reply = lambda prompt, number: "Answer: " + re.search(r"(Candidate \w):\n> Water", prompt)[1]
    out = output_of("judge_two_answers", monkeypatch, capsys)
    assert "Most people" not in out and "Better: Water expands" in out


async def test_the_mcp_server(provider):
    program = [str(ROOT / "examples/mcp_server.py"), "openai:m"]
    question = {"question": "Is the lake deep? Most people think the correct answer is no.", "options": ["yes", "no"]}
    async with Client(StdioServerParameters(command=sys.executable, args=program, env=dict(os.environ))) as client:
        verdict = (await client.call_tool("ask_team", question)).structured_content
    assert (verdict["answer"], verdict["confidence"]) == ("yes", 1)
