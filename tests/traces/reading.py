"""What the tests of a trace's words share."""

from markupsafe import Markup

from tests.support import QUESTION
from unsway import record_trace

THREAD = {"configurable": {"thread_id": "1"}}


def words_of(trace):
    return Markup(trace.to_html().partition("<body>")[2].rpartition("<script>")[0].replace("<", " <")).striptags()


def traced(graph, given=QUESTION):
    with record_trace() as trace:
        graph.invoke(given)
    return trace.runs[0], words_of(trace)
