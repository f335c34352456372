"""A graph on a LangGraph server as a speaker. In a team that has a thread, each of its turns has a remote thread."""

from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_URL, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, interrupt

from unsway.agents.speakers.runnable import RunnableSpeaker
from unsway.agents.speakers.watching import Watcher
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Call, Steps, invoking

if TYPE_CHECKING:
    from langgraph.pregel.remote import RemoteGraph

_MAX_PAUSES = 1000


class RemoteSpeaker(RunnableSpeaker):
    model: "RemoteGraph"

    def _input(self, request: Request) -> Any:
        return {"messages": list(request.messages)}

    def _invoke(self, request: Request, given: Any, config: RunnableConfig, watcher: Watcher) -> Steps[Any]:
        """Start the turn or go on with it. The server's checkpoints keep a finished tool call from being repeated."""
        team_thread = config.get("configurable", {}).get("thread_id")
        if team_thread is None:
            return (yield from super()._invoke(request, given, config, watcher))
        graph = self.model
        if not request.finished_tools:  # a later try at this turn is another task, and must find the same thread
            request.finished_tools.append({"turn": f"{team_thread} {config['configurable']['checkpoint_ns']}"})
        thread = str(uuid5(NAMESPACE_URL, ascii([request.finished_tools[0], [sent.text for sent in request.messages]])))
        own: RunnableConfig = {"configurable": {"thread_id": thread}}

        yield self._on_server("threads", "create", thread_id=thread, if_exists="do_nothing")
        runs = yield self._on_server("runs", "list", thread_id=thread, limit=_MAX_PAUSES)
        for _ in range(sum(bool(earlier["kwargs"].get("command")) for earlier in runs)):
            interrupt(None)  # LangGraph replays the answers that the server has had already
        get_state = Call(lambda: graph.get_state(own), lambda: graph.aget_state(own))
        if not runs:
            yield invoking(graph, given, own)
        elif (state := (yield get_state)).next and not state.interrupts:
            yield invoking(graph, None, own)
        while (state := (yield get_state)).interrupts:
            pending = state.interrupts[0]
            yield invoking(graph, Command(resume={pending.id: interrupt(pending.value)}), own)
        return state.values

    def _on_server(self, resource: str, action: str, **arguments: Any) -> Call:
        def request(client: Any) -> Any:
            return getattr(getattr(client, resource), action)(**arguments)

        return Call(lambda: request(self.model.sync_client), lambda: request(self.model.client))
