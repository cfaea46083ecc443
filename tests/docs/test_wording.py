import re

import pytest

from tests.docs.pages import PAGES, within

UNQUALIFIED = re.compile(r"(?<!Spa )(?<!Spark )(?<!-)\bcheckpoints?\b(?! location)", re.IGNORECASE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_it_says_which_kind_of_checkpoint_it_means(page):
    passages = (
        " ".join(each.content for each in within(passage, "text"))
        for passage in within(page.tree, "inline")
    )
    assert [each for each in passages if UNQUALIFIED.search(" ".join(each.split()))] == []
