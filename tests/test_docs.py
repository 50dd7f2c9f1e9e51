"""The Python examples of each page run as one script, in an empty folder, against the stand-in provider."""

import pytest

from tests.clients.isolation import ROOT, isolated
from tests.clients.programs import examples, run_example, serving
from tests.support.provider import Provider

PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@isolated
def test_the_examples_run(page, tmp_path):
    with Provider() as provider, serving(provider.url) as proxy:
        run_example("\n".join(examples(page.read_text())), tmp_path, provider.url, proxy)
    assert provider.rejections == []
