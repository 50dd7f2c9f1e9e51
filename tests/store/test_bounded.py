from foveal.store.bounded import MOST_VALUES, Bounded
from foveal.store.decisions import MemoryStore


def held(cache, keys):
    return [key for key in keys if cache.get(key)]


def test_what_was_used_least_recently_gives_way_and_the_newest_always_stays():
    cache = Bounded(10)
    cache.put("a", "A", 4)
    cache.put("b", "B", 4)
    cache.get("a")
    cache.put("c", "C", 4)
    assert held(cache, "abc") == ["a", "c"]
    cache.put("d", "D", 11)
    assert held(cache, "abcd") == ["d"]


def test_light_values_do_not_pile_up():
    cache, keys = Bounded(2**30), range(2 * MOST_VALUES)
    for key in keys:
        cache.put(key, "value")
    assert held(cache, keys) == list(keys[MOST_VALUES:])


def test_the_memory_store_is_limited_by_size_alone():
    store, values = MemoryStore(), dict.fromkeys(map(str, range(2 * MOST_VALUES)), b"value")
    store.keep("", values, 0)
    assert store.get("", values) == values
