"""Lists the sources, other than the user, of the text that a task has read. A note stores them."""

from app.loop.context import CORRECTION_TOOL_NAME, TaskContext

UNRECORDED_SOURCE = "sources that were not recorded"
_TOOLS_WITHOUT_INPUT = frozenset({"", "remember", "finish", "ask_user", CORRECTION_TOOL_NAME})
_TOOL_SOURCES = {
    "delegate_task": "another agent's answer",
    "recall": "earlier notes",
    **dict.fromkeys(("list_files", "search_files", "read_file"), "files"),
    **dict.fromkeys(("ask_knowledge_base", "query_documents", "get_class_hierarchy"), "the knowledge base"),
}


def list_text_sources(context: TaskContext) -> list[str]:
    task_input = context.task_input
    sources = task_input.text_sources | {
        _TOOL_SOURCES.get(step.tool, "tool results")
        for step in context.task.steps
        if step.tool not in _TOOLS_WITHOUT_INPUT
    }
    if task_input.previous_results:
        sources.add("earlier results")
    if task_input.images:
        sources.add("images")
    if not task_input.user_messages:
        sources.add("another program's request")
    if task_input.has_private_text and not sources:
        sources.add("local data")
    return sorted(sources)
