from foveal.signals.exhibits import Exhibit


def shows_a_file(result: Exhibit) -> bool:
    return result.shows_a_file
