"""The manual's commands work, and tell the story that its pages show."""

import re

from manual import BLOCK, GUIDE, run_pages

STORY = re.compile(r"\b[A-Z]{4,}(?: [A-Z]+)*\b|exit status \d|(?:held by|made at|through) +[^\s:]+")


def story(text):
    """The words of the headlines, the exit statuses, and the files that are named."""
    return [STORY.findall(block) for block in BLOCK.findall(text)]


def test_the_commands_still_say_what_the_pages_show():
    pages = run_pages()
    assert {page.name: story(text) for page, text in pages.items()} == {
        page.name: story(page.read_text()) for page in pages
    }
    told = [word for block in story(pages[GUIDE]) for word in block]
    assert [word for word in told if word.isupper() or word.startswith("exit")] == [
        "WILL NOT FIT",
        "HEALTHY",
        "exit status 1",
        "FAILED",
        "PASSED",
    ]
    assert "trainer.callbacks[0].features" in BLOCK.findall(pages[GUIDE])[0]
