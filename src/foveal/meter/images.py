"""How many images a request may hold, and how large. Past a limit the provider refuses every later call too."""

from collections.abc import Sequence

from msgspec import Struct

from foveal.meter.media import longest_side
from foveal.meter.models import claude_version, model_named
from foveal.wire.model import Media

_MEGABYTE, _NO_LIMIT = 1 << 20, 1 << 40


class Picture(Struct, frozen=True):
    side: int
    """The longer, in pixels."""
    size: int
    """In bytes of base64."""

    @classmethod
    def of(cls, image: Media) -> "Picture":
        return cls(longest_side(image), len(image.data))


class ImageLimits(Struct, frozen=True):
    most: int = _NO_LIMIT
    largest: Picture = Picture(_NO_LIMIT, _NO_LIMIT)
    many: int = _NO_LIMIT
    side_among_many: int = _NO_LIMIT
    """The longest side in a request with more than `many` images."""

    def takes(self, picture: Picture) -> bool:
        return picture.side <= self.largest.side and picture.size <= self.largest.size

    def most_with(self, side: int) -> int:
        return min(self.most, self.many) if side > self.side_among_many else self.most


def image_limits(model: str, learned: int = 0) -> ImageLimits:
    """The maker's own. `learned` is the number that a server has said it takes, since hosts set lower ones."""
    if claude_version(model):
        is_on_a_cloud = "anthropic." in model or "@" in model
        most = 600 if (model_named(model).window or 0) > 200_000 else 100
        return ImageLimits(learned or most, Picture(8_000, (5 if is_on_a_cloud else 10) * _MEGABYTE), 20, 2_000)
    return ImageLimits(learned or (3_000 if "gemini" in model else 1_500))


def surplus(parts: Sequence[Sequence[Picture]], limits: ImageLimits, sent: int) -> list[int]:
    """Which parts of a view must lose their images. They are given oldest first, and `sent` of them have been sent.

    The newest that fit stay. Changing what was sent breaks the cache, so those then give up half of the room at once.
    """
    going = [at for at, part in enumerate(parts) if not all(map(limits.takes, part))]
    staying = sorted(set(range(len(parts))).difference(going))
    pictures = [picture for at in staying for picture in parts[at]]
    if len(pictures) <= limits.most_with(max((picture.side for picture in pictures), default=0)):
        return going
    count = side = 0
    for at in reversed(staying):
        with_it, longest = count + len(parts[at]), max(side, *(picture.side for picture in parts[at]))
        if with_it <= limits.most_with(longest) // (2 if at < sent else 1):
            count, side = with_it, longest
        else:
            going.append(at)
    return sorted(going)
