"""A cited report from a folder of sources, in three variants that differ only in how they keep their context."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from foveal.agent.admission import UNTUNED, ResearchTrace, tune_admission
from foveal.agent.citations import Citation, check_citations, passages_shown
from foveal.agent.endpoint import Endpoint, Tally
from foveal.agent.loop import MAX_TOKENS, MAX_TURNS, SYSTEM, Agent, Run, Step
from foveal.agent.subagents import BUDGET, SubAgents
from foveal.context import Context
from foveal.errors import InputError
from foveal.sources.base import Caller, OwnTool, typed_tool
from foveal.sources.knowledge import Knowledge, Passage
from foveal.sources.memory import Memory
from foveal.wire.model import Json

Variant: TypeAlias = Literal["naive", "engineered", "evaluated"]
VARIANTS: tuple[Variant, ...] = get_args(Variant)

_SYSTEM = f"""{SYSTEM}
Research the question in the reference documents, then write a report in Markdown.
After each claim, cite the passages that support it by id in square brackets, as in [notes.md#1a2b3c4d].
Cite only passages that were read. Quote exactly. Say where the sources disagree or are silent."""
_METHOD = """
Keep your plan and findings, with their ids, in save_memory (about="task"), because old results leave your view.
Delegate a line of inquiry that needs much reading, and lend it the knowledge tools."""


class Report(Struct, frozen=True):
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


class _Search(Struct, frozen=True):
    query: str


class _Library:
    """The knowledge tools, admitting a set number of results, and noting what anyone has read."""

    def __init__(self, knowledge: Knowledge, admitted: int) -> None:
        self.searches: list[tuple[str, ...]] = []
        self.read: set[str] = set()
        self._admitted = admitted
        self._searching, self._opening = knowledge.tools()

    def tools(self) -> list[OwnTool]:
        search = self._searching.definition
        return [
            typed_tool(search.name, search.description, _Search, self._search),
            OwnTool(self._opening.definition, self._open),
        ]

    def _search(self, asked: _Search, caller: Caller) -> str:
        result = self._searching.run({"query": asked.query, "limit": self._admitted}, caller)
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
    watch: Callable[[Step], None] = lambda _: None,
) -> Report:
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
    library = _Library(knowledge, admitted)
    tools, texts = library.tools(), {name: passage.text for name, passage in passages.items()}
    helpers = SubAgents(endpoint, texts, tools=tools, budget=budget, max_tokens=max_tokens)
    with Memory(semantic=False) as notes:
        if variant == "naive":
            context, system = Context(policy="full"), _SYSTEM
        else:
            context, system = Context(budget, sources=[notes, helpers]), _SYSTEM + _METHOD

        def agent(turns: int) -> Agent:
            return Agent(lead, context, system=system, tools=tools, max_turns=turns, max_tokens=max_tokens, watch=watch)

        run = agent(max_turns).run(question)
        citations, revised = check_citations(run.answer, passages, library.read), False
        if (faults := _faults(citations)) and run.stop == "done" and run.tally.calls < max_turns:
            request = "\n- ".join(["These checks failed. Correct them, and give the whole report again.", *faults])
            second = agent(max_turns - run.tally.calls).run(request, run.history)
            if second.stop == "done" and second.answer.strip():  # A flawed report is worth more than none.
                run, citations, revised = second, check_citations(second.answer, passages, library.read), True
    cited = [each for each in dict.fromkeys(citation.id for citation in citations) if each in passages]
    trace = ResearchTrace(admitted=admitted, searches=tuple(library.searches), cited=tuple(cited))
    sources = tuple(passages[each] for each in cited)
    return Report(run.answer, tuple(citations), sources, revised, run, trace, lead.tally, helpers.tally, pilot.tally)


def _faults(citations: Sequence[Citation]) -> list[str]:
    if not citations:
        return ["The report cites nothing."]
    return list(dict.fromkeys(f"[{citation.id}]: {citation.fault}." for citation in citations if citation.fault))
