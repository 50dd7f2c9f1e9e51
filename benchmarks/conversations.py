"""Whether the proxy's memory is bounded, over conversations that are each cut and each have their own key."""

import json
from http.client import HTTPConnection

from benchmarks.loopback import foveal_proxy, upstream
from benchmarks.run import Run, parser
from benchmarks.traffic import PATHS, distinct, long_conversations


def main(run: Run, conversations: int) -> None:
    messages = next(long_conversations(run))
    ends = [end for end, message in enumerate(messages) if message["role"] == "assistant"]
    messages = messages[: next(end for end in ends if len(json.dumps(messages[:end])) > 15_000)]
    with upstream() as behind, foveal_proxy(behind, 2_500) as proxy:
        connection = HTTPConnection("127.0.0.1", proxy.port)
        print(f"Resident memory and CPU time, over conversations of {len(distinct(messages, 0)):,} bytes")
        for n in range(1, conversations + 1):
            connection.request("POST", PATHS["chat"], distinct(messages, n), {"authorization": f"Bearer key-{n}"})
            assert b"Done." in connection.getresponse().read()
            if n % max(conversations // 10, 1) == 0:
                print(f"{n:7,}{proxy.megabytes('VmRSS'):6.0f} MB{proxy.cpu_seconds():7.1f} s")


if __name__ == "__main__":
    options = parser()
    options.add_argument("--count", type=int, default=10_000, metavar="N", help="how many conversations")
    count = (given := vars(options.parse_args())).pop("count")
    main(Run(**given), 100 if given["quick"] else count)
