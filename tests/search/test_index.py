import math
import random
import subprocess
import sys
from array import array

import pytest

from foveal.search.index import Index
from foveal.search.meanings import Meanings

TEXTS = [
    "Staging runs PostgreSQL 16 with nightly backups",
    "Deploys go out on Tuesdays",
    "The linter runs before each commit",
    "Refunds need a manager's approval",
    "Staging is reset on Sundays",
]


def positions(index, query, limit=10):
    return [hit.position for hit in index.search(query, limit)]


def test_the_best_comes_first_and_the_limit_is_a_ceiling():
    index = Index(TEXTS)
    assert positions(index, "staging reset") == [4]
    assert sorted(positions(index, "staging")) == [0, 4]
    assert len(positions(index, "staging", 1)) == 1


@pytest.mark.parametrize(("query", "limit"), [("", 5), ("the", 5), ("zebra", 5), ('"* OR (', 5), ("staging", 0)])
def test_nothing_matches(query, limit):
    assert Index(TEXTS).search(query, limit) == []
    assert Index([]).search(query, limit) == Index([""]).search(query, limit) == []


def test_a_weaker_match_stays_only_if_it_answers_another_part_of_the_query():
    assert positions(Index(TEXTS), "staging PostgreSQL backups, and when to deploy") == [0, 1]


def test_an_everyday_word_is_no_part_of_the_query_to_answer():
    index = Index([*TEXTS, "The office has a new kettle"])
    assert positions(index, "a new linter") == [2]
    assert positions(index, "what is new?") == [5]


def test_a_text_about_a_subject_stays_behind_one_that_only_mentions_it():
    index = Index([*TEXTS, "Invoices are rendered by Quill", "Quill: page Mara when Quill is down"])
    assert positions(index, "Quill rendered the invoices badly") == [5, 6]


def test_a_term_that_every_text_holds_still_matches():
    assert positions(Index(["redis one", "redis two"]), "redis") == [0, 1]


def test_removing_a_text_gives_the_scores_of_never_having_added_it():
    index = Index([*TEXTS, "Staging staging zebra"])
    index.remove(5, "Staging staging zebra")
    assert index.search("staging zebra runs", 5) == Index(TEXTS).search("staging zebra runs", 5)


def test_the_shortlist_of_a_large_index_finds_what_full_scoring_does(monkeypatch):
    chance = random.Random(1)
    words = [str(number) for number in range(2_000)]
    odds = [1 / rank for rank in range(1, len(words) + 1)]
    texts = [" ".join(chance.choices(words, odds, k=20)) for _ in range(3_000)]
    queries = [" ".join(chance.choices(words, odds, k=size)) for size in (6, 10, 30, 100)]
    index = Index(texts)
    exact = [positions(index, query, 5) for query in queries]
    monkeypatch.setattr("foveal.search.index._MOST_POSTINGS", 0)
    assert [positions(index, query, 5) for query in queries] == exact
    newcomer = index.add(queries[0])
    assert positions(index, queries[0])[0] == newcomer
    index.remove(newcomer, queries[0])
    assert positions(index, queries[0], 5) == exact[0]


def test_search_by_words_needs_no_numpy():
    code = "import sys, foveal.search.index, foveal.sources.memory, foveal.sources.tools; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


class Topics:
    """An embedder with one dimension for each topic, which records what it was asked."""

    def __init__(self):
        self.asked = []

    def __call__(self, text):
        self.asked.append(text)
        return array("f", [any(word in text for word in topic) for topic in (("dog", "puppy"), ("car",))]).tobytes()


def test_meaning_finds_what_words_miss_and_words_what_meaning_misses():
    index = Index(["a puppy", "a car", "ticket ZX81"], Meanings(Topics(), math.inf))
    assert positions(index, "dog") == [0]
    assert positions(index, "ZX81") == [2]
    index.remove(0, "a puppy")
    assert positions(index, "dog") == []


def test_a_backlog_past_patience_is_embedded_only_where_words_match():
    embed, kept = Topics(), {}
    index = Index(["a puppy", "a car", "a boat"], Meanings(embed, 3, kept.update))
    assert positions(index, "car") == [1]
    assert embed.asked == ["a car", "car"]
    assert list(kept) == [1]


def test_a_long_message_finds_what_one_of_its_sentences_asks():
    aside, question = "I had a long day.", "Is my car safe?"
    vectors = {aside: [0, 1, 0], question: [1, 0, 0], f"{aside} {question}": [0.6, 0.8, 0]}
    vectors |= {"tyres": [1, 0, 0], "commuting": [0.48, 0.64, 0.6]}  # The second is closer to the whole message.
    index = Index(["commuting", "tyres"], Meanings(lambda text: array("f", vectors[text]).tobytes(), math.inf))
    assert positions(index, f"{aside} {question}") == [1, 0]


def test_an_empty_index_has_no_meanings_to_compare():
    assert Index([], Meanings(Topics(), math.inf)).search("dog", 5) == []
