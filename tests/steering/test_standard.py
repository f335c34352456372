"""LangChain's own suites for chat models."""

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from tests.support import SMALL_MODEL
from unsway import ChatMoLaCE


class Molace:
    chat_model_class = ChatMoLaCE
    has_tool_calling = True
    has_tool_choice = True
    has_structured_output = True
    supports_json_mode = True
    supports_model_override = False


class TestUnit(Molace, ChatModelUnitTests):
    @property
    def chat_model_params(self):
        return {"model": SMALL_MODEL}


class TestIntegration(Molace, ChatModelIntegrationTests):
    @pytest.mark.xfail(reason="Left to choose, the 135M model calls no tool. test_tools.py covers the loop.")
    def test_agent_loop(self, model):
        super().test_agent_loop(model)

    @property
    def chat_model_params(self):
        # Without the penalty, so small a model repeats itself inside a JSON string.
        return {"model": SMALL_MODEL, "max_tokens": 120, "repetition_penalty": 1.3}
