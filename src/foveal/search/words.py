"""The words that search treats specially."""

# A word that means something in another of these languages, or in code (die, war, van, dos, del, os), is not listed.
_FUNCTION_WORDS = {
    "English": """a about also am an and any are as at be been being but by ca can could did do does for from had has
        have he her here him his how i if in into is it its just me might my need no nor not of on or our please she
        should so some such than that the their them then there these they this those to too us very want was we were
        what when where which while who whom why will with wo would you your""",
    "French": "au aux avec ce cette dans de des du elle en est et il je la le les nous ou où pas que quel quelle qui "
    "sont sur un une vous à",
    "German": "auf das dem den der ein eine einen für ich im ist mit nicht sie sind und von welche wie wir wird zu",
    "Italian": "che della di gli il è",
    "Portuguese": "da em não um uma é",
    "Russian": "а в для и из к как какая какой мы на не о по с у что это я",
    "Spanish": "cuál cómo el es está las los para por qué se una y",
    "Arabic": "أن أين إلى على عن في ما من هذا هذه هل",
    "Korean": "는 를 에 을",
    "Chinese and Japanese": "的 了 是 在 和 我 吗 什 么 什么 です ます すか して てい いま した は を の が に",
}
STOP_WORDS = frozenset(word for words in _FUNCTION_WORDS.values() for word in words.split())

KOREAN_PARTICLES = """가 과 까지 께 나 는 도 들 라고 랑 로 를 마다 만 밖에 보다 부터 서 에 에게 예요 와 으로 은 을 의 이
    이다 이란 이에요 인 입니다 처럼 하고 한테"""

# These seldom name a subject, though in a small collection they can be as rare as a word that does.
EVERYDAY_WORDS = """able actually after again all already always another anything around back before best better big
    both come day different each else enough even ever every everything few first get give good got great help keep
    kind know last let like little long look lot make many maybe more most much must never new next now off often okay
    old once one only other out over own part put quite really right same say see seem several since small something
    soon still sure take tell thank thing think three through time today try two under until up use usual way week
    well without work year yes yet"""

# Identifiers shorten what questions spell out.
ABBREVIATIONS = {
    "addr": "address",
    "arg": "argument",
    "args": "argument",
    "auth": "authentication",
    "cfg": "configuration",
    "cmd": "command",
    "config": "configuration",
    "configs": "configuration",
    "db": "database",
    "deps": "dependency",
    "dir": "directory",
    "doc": "document",
    "docs": "document",
    "env": "environment",
    "err": "error",
    "img": "image",
    "info": "information",
    "msg": "message",
    "org": "organization",
    "param": "parameter",
    "params": "parameter",
    "pkg": "package",
    "prod": "production",
    "repo": "repository",
    "repos": "repository",
}
