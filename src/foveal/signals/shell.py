"""What a shell script does. It only reads if every command in it is known to."""

import re
from typing import Literal

_HEREDOC = re.compile(r"<<-? *(['\"]?)(\w+)\1([^\n]*)\n(.*?)(?:^\s*\2\s*$|\Z)", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"", re.DOTALL)
_WRAPPED = re.compile(r"(?:\S*/)?(?:ba|z|da)?sh -l?c (['\"]?)(.*)\1\s*\Z", re.DOTALL)
_BETWEEN = re.compile(r"\$\(|[;|`\n(){}]|(?<![<>])&(?!>)")
_PREFIX = re.compile(r"\s*(?:(?:\w+=\S*|sudo|env|time|timeout \S+|xargs(?: -\S+)*|do|then|else|if|while|!)\s+)*")
_NEUTRAL = re.compile(r"(?:cd|echo|printf|pwd|true|set|export|test|for|done|fi|sleep|\[+)(?:\s|\Z)|#|\Z|''|\w+=\S*\Z")
_READS = re.compile(
    r"(?:cat|nl|head|tail|less|sed|awk|[ef]?grep|rg|ag|ls|find|fd|tree|wc|sort|uniq|cut|tr|diff|stat|file|which|jq|du"
    r"|git(?: -C \S+| --no-pager)* (?:diff|show|log|grep|blame|status|ls-files|ls-tree|rev-parse))(?:\s|\Z)"
)
_CHANGES = re.compile(
    r"(?:rm|rmdir|mv|cp|ln|mkdir|tee|patch|apply_patch|chmod|chown|touch|kill|pkill|dd|truncate)(?:\s|\Z)"
    r"|(?:sed|perl)\b.* (?:-\w*i|--in-place)|find .*-(?:delete|exec (?:rm|mv|sed))|gofmt .*-w"
    r"|git(?: -[Cc] \S+)* (?:add|commit|push|pull|checkout|switch|merge|rebase|reset|restore|revert|stash|apply|rm|mv"
    r"|cherry-pick|clean|tag)\b|gh \w+ (?:create|merge|close|comment|edit|delete)\b"
    r"|(?:pip3?|npm|pnpm|yarn|uv|cargo|apt|apt-get|brew|go) (?:install|uninstall|add|remove|get|publish)\b"
    r"|(?:kubectl|terraform|helm|docker) (?:apply|delete|destroy|rollout|push|rm)\b"
    r"|curl .*(?:-X ?(?:POST|PUT|PATCH|DELETE)|-d |--data)|make\b.* (?:install|deploy|release|publish|clean)\b"
)
_REDIRECT = re.compile(r"(?<![\d&=>-])(>>?) *(?!/dev/|&)([^\s;|&<>]+)")
_QUOTED_TARGET = re.compile(r"""(>\s*)(['"])([^\s'"]+)\2""")


def effect_of(script: str) -> Literal["reads", "runs", "changes"]:
    bare = _bare(script)
    commands = [_without_prefix(command) for command in _BETWEEN.split(bare)]
    if _REDIRECT.search(bare) or any(map(_CHANGES.match, commands)):
        return "changes"
    acting = [command for command in commands if not _NEUTRAL.match(command)]
    return "reads" if acting and all(_READS.match(each) and " -exec" not in each for each in acting) else "runs"


def outside_heredocs(script: str) -> str:
    return _HEREDOC.sub(r"\3", script) if "<<" in script else script


def overwritten(script: str) -> list[str]:
    """The files that a redirection empties."""
    return [path for arrow, path in _REDIRECT.findall(_bare(script)) if arrow == ">"]


def _bare(script: str) -> str:
    """Without the text that is only data, in which anything might stand."""
    if wrapped := _WRAPPED.match(script):
        script = wrapped[2]
    return _QUOTED.sub("''", _QUOTED_TARGET.sub(r"\1\3", outside_heredocs(script).replace("\\\n", " ")))


def _without_prefix(command: str) -> str:
    prefix = _PREFIX.match(command)
    return command[prefix.end() if prefix else 0 :].strip()
