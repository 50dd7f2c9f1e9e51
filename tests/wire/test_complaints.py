import pytest

from foveal.wire.complaints import Overflow, is_disordered, overflow_in

VERTEX = (
    "Unable to submit request because the input token count is 135538 but model only supports up to 131072. Reduce the "
    "input token count and try again. You can also use the CountTokens API to calculate billable characters."
)


@pytest.mark.parametrize(
    "error", [VERTEX, "The input token count (135538) exceeds the maximum number of tokens allowed (131072)."]
)
def test_googles_overflow_gives_both_figures(error):
    assert overflow_in(error) == Overflow(131_072, 135_538)


@pytest.mark.parametrize(
    "error",
    [
        "Please ensure that multiturn requests alternate between user and model.",
        "A conversation must alternate between user and assistant roles.",
        "Conversation roles must alternate user/assistant/user/assistant/...",
    ],
)
def test_a_server_may_want_turns(error):
    assert is_disordered(error)


@pytest.mark.parametrize(
    ("error", "most"),
    [
        ("Exceeded maximum number of images (50) allowed in the request.", 50),
        ("At most 5 image(s) may be provided in one request.", 5),
        ("too many images and documents: 21 + 0 > 20", 20),
        ("too much media: 0 document pages + 101 images > 100", 100),
        ("Too many images in request: 11 images provided, but the model supports a maximum of 10 images.", 10),
        ("At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels", 20),
        ("Too many images.", None),
    ],
)
def test_a_server_may_say_how_many_images_it_takes(error, most):
    assert overflow_in(error) == Overflow(in_bytes=True, images=most)
