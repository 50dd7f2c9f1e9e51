"""A cited report from a folder of sources, in three variants that differ only in how they keep their context."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import msgspec
from msgspec import Struct

from foveal.agent.citations import Citation, check_citations, passages_shown
from foveal.agent.endpoint import Endpoint, Tally
from foveal.agent.loop import MAX_TOKENS, MAX_TURNS, SYSTEM, Agent, Run, ToolStep
from foveal.agent.subagents import BUDGET, SubAgents
from foveal.context import Context
from foveal.errors import InputError
from foveal.sources.base import Caller, OwnTool, typed_tool
from foveal.sources.files import MEGABYTE, read_text
from foveal.sources.knowledge import Knowledge, Passage
from foveal.sources.memory import Memory
from foveal.wire.fields import to_json
from foveal.wire.model import Call, Json, Message, Result, Text

Variant: TypeAlias = Literal["naive", "engineered", "evaluated"]
VARIANTS: tuple[Variant, ...] = get_args(Variant)

UNTUNED = 10
"""How many results a search admits, unless traces show that fewer will do."""
_TRACE_VERSION = 1
_RECALL = 0.95

# A small model cites any example of an id, and copies out whole passages unless the question comes last.
_CITE = "End each claim with the id of the passage that supports it, in square brackets."
_SYSTEM = f"""{SYSTEM}
Research the question in the reference documents, then write a report in Markdown, no longer than the question needs.
Each passage begins with its id in square brackets. {_CITE}
Cite only passages that were read. Quote exactly. Say where the sources disagree or are silent."""
_METHOD = """
Keep your plan and findings, with their ids, in save_memory (about="task"), because old results leave your view.
Delegate a line of inquiry that needs much reading, and lend it the knowledge tools."""
_GO_ON = f"Search further if these passages are not enough. Then answer in your own words. {_CITE}"
_REVISE = f"These checks failed. Correct them, and give the whole report again. {_CITE}"


class ResearchTrace(Struct, frozen=True):
    """Ids only: no text of the question, the passages or the report."""

    version: int = _TRACE_VERSION
    admitted: int = UNTUNED
    searches: tuple[tuple[str, ...], ...] = ()
    """The passages that each search admitted, best first."""
    cited: tuple[str, ...] = ()


class ResearchReport(Struct, frozen=True):
    text: str
    citations: tuple[Citation, ...]
    sources: tuple[Passage, ...]
    """The cited passages that exist."""
    revised: bool
    """The first draft failed its checks, and the agent was asked once to correct it."""
    run: Run
    """The run that wrote the text. After a revision only its `history` reaches back to the question."""
    trace: ResearchTrace
    tally: Tally
    """The lead agent's calls, the revision included."""
    subagents: Tally
    pilot: Tally
    """The run that made a trace, when `evaluated` was given none."""

    @property
    def faults(self) -> list[str]:
        return _faults(self.citations)

    def __str__(self) -> str:
        sections = {"Sources": [f"[{each.id}] {each.place}" for each in self.sources], "Failed checks": self.faults}
        lists = (f"## {title}\n\n- " + "\n- ".join(items) for title, items in sections.items() if items)
        return "\n\n".join([self.text.strip(), *lists])


class _WatchedKnowledge:
    """The knowledge tools, with a fixed number of results for each search, and a record of what was read."""

    def __init__(self, knowledge: Knowledge, admitted: int) -> None:
        self.searches: list[tuple[str, ...]] = []
        self.read: set[str] = set()
        self._admitted = admitted
        self._searching, self._opening = knowledge.tools()

    def tools(self) -> list[OwnTool]:
        search = self._searching.definition
        return [
            typed_tool(search.name, search.description, self._search),
            OwnTool(self._opening.definition, self._open),
        ]

    def first_search(self, question: str) -> ToolStep:
        """Made for the model, which might else answer from memory. Not every server lets a request force a call."""
        call = Call("call_first", self._searching.definition.name, to_json({"query": question}))
        return ToolStep(call, Result(call.id, self._search(Caller(), question)))

    def _search(self, caller: Caller, query: str) -> str:
        result = self._searching.run({"query": query, "limit": self._admitted}, caller)
        self.searches.append(tuple(passages_shown(result)))
        self.read.update(self.searches[-1])
        return result

    def _open(self, arguments: Json, caller: Caller) -> str:
        result = self._opening.run(arguments, caller)
        self.read.update(passages_shown(result))
        return result


def research(
    endpoint: Endpoint,
    question: str,
    knowledge: Knowledge,
    variant: Variant = "engineered",
    *,
    traces: Sequence[ResearchTrace] = (),
    budget: int = BUDGET,
    max_turns: int = MAX_TURNS,
    max_tokens: int = MAX_TOKENS,
    watch: Callable[[ToolStep], None] = lambda _: None,
) -> ResearchReport:
    """`naive` lets everything accumulate, and has no budget. `engineered` writes notes, selects, compresses and
    delegates. `evaluated` also admits only as many search results as `traces` show to be needed.
    """
    if variant not in VARIANTS:
        raise InputError(f"The variant must be one of {', '.join(VARIANTS)}, but is {variant!r}.")
    if not (passages := {passage.id: passage for passage in knowledge.passages()}):
        raise InputError(f"{knowledge.folder} holds no documents that can be read.")
    pilot, lead = endpoint.branch(), endpoint.branch()
    if variant == "evaluated" and not traces:
        untuned = research(
            pilot, question, knowledge, budget=budget, max_turns=max_turns, max_tokens=max_tokens, watch=watch
        )
        traces = [untuned.trace]
    admitted = tune_admission(traces) if variant == "evaluated" else UNTUNED
    library = _WatchedKnowledge(knowledge, admitted)
    tools, texts = library.tools(), {name: passage.text for name, passage in passages.items()}
    helpers = SubAgents(endpoint, texts, tools=tools, budget=budget, max_tokens=max_tokens)
    first = library.first_search(question)
    watch(first)
    opening = Message("user", (Text(question),)), Message("assistant", (first.call,)), Message("tool", (first.result,))
    with Memory(semantic=False) as notes:
        if variant == "naive":
            context, system = Context(policy="full"), _SYSTEM
        else:
            context, system = Context(budget, sources=[notes, helpers]), _SYSTEM + _METHOD
        agent = partial(Agent, lead, context, system=system, tools=tools, max_tokens=max_tokens, watch=watch)
        run = agent(max_turns=max_turns).run(f"{_GO_ON}\n\n{question}", opening)
        citations, revised = check_citations(run.answer, passages, library.read), False
        if (faults := _faults(citations)) and run.stop == "done" and (turns_left := max_turns - run.tally.calls):
            second = agent(max_turns=turns_left).run("\n- ".join([_REVISE, *faults]), run.history)
            if second.stop == "done" and second.answer.strip():  # A flawed report is worth more than none.
                run, citations, revised = second, check_citations(second.answer, passages, library.read), True
    cited = {each.id: passages[each.id] for each in citations if each.id in passages}
    trace = ResearchTrace(admitted=admitted, searches=tuple(library.searches), cited=tuple(cited))
    tallies = lead.tally, helpers.tally, pilot.tally
    return ResearchReport(run.answer, tuple(citations), tuple(cited.values()), revised, run, trace, *tallies)


def _faults(citations: Sequence[Citation]) -> list[str]:
    if not citations:
        return ["The report cites nothing."]
    return list(dict.fromkeys(f"[{citation.id}]: {citation.fault}." for citation in citations if citation.fault))


def tune_admission(traces: Sequence[ResearchTrace]) -> int:
    """The fewest results for each search that would have shown 95% of the cited passages.

    Traces of tuned runs are passed over. They never saw the lower ranks, so they could only push the limit down.
    """
    ranks = sorted(
        min(found)
        for trace in traces
        if trace.admitted >= UNTUNED
        for passage in trace.cited
        if (found := [search.index(passage) + 1 for search in trace.searches if passage in search])
    )
    return ranks[ceil(_RECALL * len(ranks)) - 1] if ranks else UNTUNED


def read_trace(path: Path) -> ResearchTrace:
    try:
        fields = msgspec.json.decode(read_text(path, 16 * MEGABYTE), type=dict)
        if (version := fields.get("version")) != _TRACE_VERSION:
            raise InputError(f"{path} has version {version}, but this Foveal reads version {_TRACE_VERSION}.")
        return msgspec.convert(fields, ResearchTrace)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a research trace: {error}.") from None
