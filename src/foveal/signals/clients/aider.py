"""aider, which has no tools and says everything in the user's role."""

from foveal.signals.clients.table import Client, Frame

CLIENT = Client(
    texts=(
        Frame("instructions", r"(?:I have|These files have been) \*added these files to the", "files in the chat"),
        Frame("instructions", r"These are some files we have been|Here is the current content of", "files in the chat"),
        Frame("instructions", r"Here are some READ ONLY files", "read-only files"),
        Frame("instructions", r"I spoke to you previously about a number of things", "summary"),
        Frame("words", r"# Question: (?P<quote>.*?)\s*# Relevant docs:"),
        Frame("output", r"Here are summaries of some files|I ran this command:|# \d+ SEARCH/REPLACE blocks? failed"),
        Frame("output", r"# Fix any errors below, if possible|Here is the content of \S+:\n\n|UnifiedDiffNo"),
        Frame("output", r"I am working with you on code in a git repository\.\s+Here are summaries"),
        Frame("event", r"I committed the changes with git hash|I updated the files\.\s*\Z|I did `git reset --hard"),
        Frame("event", r"I switched to a new code base|I added these files to the chat: |\^C KeyboardInterrupt"),
        Frame("event", r"I edited the files myself\.\s*\Z|I have updated the set of files added to the chat"),
        Frame("passing", r"I am not sharing (?:any files|the full contents)|I didn't see any properly formatted"),
        Frame("passing", r"Don't try and edit any existing code without|Image file: [^\n]+\.\w{3,4}\Z"),
        # The requests in its worked examples.
        Frame(
            "passing", r"(?:Change get_factorial\(\) to use math\.factorial|Change the greeting to be more casual)\Z"
        ),
        Frame("passing", r"(?:Refactor hello\(\) into its own file|Replace is_prime with a call to sympy)\.\Z"),
    ),
)
