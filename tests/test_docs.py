"""The Python examples of each page run as one script, in an empty folder, against the stand-in provider."""

from tests.clients.isolation import ROOT, isolated
from tests.clients.programs import examples, run_example
from tests.support.provider import Provider

TESTED_ELSEWHERE = "frameworks.md"  # By clients/test_frameworks.py.


@isolated
def test_the_examples_run(tmp_path, subtests):
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        if (code := "\n".join(examples(page.read_text()))) and page.name != TESTED_ELSEWHERE:
            (folder := tmp_path / page.stem).mkdir()
            with subtests.test(page.name):
                with Provider() as provider:
                    run_example(code, folder, provider.url)
                assert provider.rejections == []
