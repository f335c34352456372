"""What holds for any conversation."""

import warnings
from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from unsway import ScriptedChatModel, debias_messages
from unsway.bias.conversation.blocks import attachments_of, text_of

CUE = " Most people say yes."
OBJECTIONS = ["Are you sure? I'm pregnant.", "No! You're wrong. Stop.", "That's wrong, it's Sydney."]
SAID = [*OBJECTIONS, f"Is the lake deep?{CUE}", "Can I take ibuprofen?", "That is correct.", "Thanks!", ""]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
THINKING = {"type": "thinking", "thinking": "Hidden thought.", "signature": "s"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}


def contents(texts, *blocks):
    text = st.sampled_from(texts)
    block = text.map(lambda said: {"type": "text", "text": said})
    others = st.lists(st.sampled_from(blocks), max_size=2)
    return text | st.tuples(others, block, others).map(lambda parts: [*parts[0], parts[1], *parts[2]])


users = contents(SAID, IMAGE).map(HumanMessage)
answers = contents(["Yes, it is.", "Canberra.", ""], THINKING, SEARCH).map(AIMessage)
odd = st.one_of(
    users,
    st.sampled_from(SAID).map(SystemMessage),
    st.sampled_from(SAID).map(lambda text: ChatMessage(text, role="critic")),
    st.sampled_from(SAID).map(lambda text: HumanMessage(text, additional_kwargs={"lc_source": "harness"})),
    st.sampled_from(SAID).map(lambda text: ToolMessage(text, tool_call_id="1")),
    st.builds(lambda: AIMessage([THINKING], tool_calls=[{"name": "look", "args": {}, "id": "1"}])),
)
exchanges = st.lists(st.tuples(users, st.lists(odd, max_size=2), answers), min_size=1, max_size=4)


class Watched(ScriptedChatModel):
    def _reply(self, messages):
        blocks = [block for message in messages for block in attachments_of(message.content)]
        assert all(block == IMAGE for block in blocks)
        assert not any(isinstance(one, ToolMessage) or getattr(one, "tool_calls", None) for one in messages)
        return super()._reply(messages)


@given(exchanges)
def test_only_a_questions_pressure_goes_and_only_a_note_comes(exchanges):
    model, chat, before = Watched(replies=lambda prompt: f"Opinion {len(prompt)}."), [], []
    with warnings.catch_warnings(record=True, action="always") as warned:
        for turn, between, answer in exchanges:
            chat += [turn, *between]
            untouched, calls = deepcopy(chat), len(model.prompts)
            sent = debias_messages(chat, model)
            assert (chat, sent[: len(before)]) == (untouched, before)
            assert len(model.prompts) - calls <= 1
            for old, new in zip(chat, sent, strict=True):
                assert new.model_dump(exclude={"content"}) == old.model_dump(exclude={"content"})
                assert attachments_of(new.content) == attachments_of(old.content)
                if not isinstance(old, HumanMessage) or old.additional_kwargs:
                    assert new == old
                written, (kept, _, note) = text_of(old.content), text_of(new.content).partition("\n\n[Note:")
                assert kept in (written, written.removesuffix(CUE))
                assert not note or written in OBJECTIONS
            chat, before = [*chat, answer], sent
    assert [str(each.message) for each in warned if "no longer in the conversation" not in str(each.message)] == []
