import pytest

from foveal.search.index import Index
from foveal.search.terms import terms

FINDS = [
    ("running migrations", "The migration runs nightly"),
    ("cafe resume", "Le résumé du café"),
    ("re\u0301sume\u0301", "résumé"),
    ("école", "Il va à l'école"),
    ("STRASSE", "Die Straße ist gesperrt"),
    ("Datenbanken", "Unsere Datenbank läuft"),
    ("lodz", "Biuro w Łodz"),
    ("istanbul", "İSTANBUL ofisi"),
    ("какая база", "Мы храним заказы в базе"),
    ("елка", "Ёлки"),
    ("βαση", "Η βάση δεδομένων"),
    ("数据库", "测试环境使用的数据库是新的"),
    ("猫", "我养了一只猫"),
    ("postgresql", "测试环境使用PostgreSQL数据"),
    ("データベース", "本番のデータベースは東京にある"),
    ("서버", "서버는 서울에 있다"),
    ("키", "키는 금고에 있다"),
    ("앱을", "앱에서는 안 된다"),
    ("리뷰", "리뷰를 기다린다"),
    ("鍵", "鍵は金庫にある"),
    ("リンゴ", "りんごを買う"),
    ("รถ", "รถจอดอยู่ชั้นสาม"),
    ("205", "ห้อง๒๐๕"),
    ("205", "الغرفة ٢٠٥"),
    ("نسخ", "والنسخ الاحتياطي"),
    ("السيارة", "سيارتي في المرآب"),
    ("الكتاب", "وكتابه على الرف"),
    ("كليد", "کلید در کشو است"),
    ("שרת", "מתחברים לשרת"),
    ("ข้อมูล", "ฐานข้อมูลใหม่"),
    ("किताब", "मेरी किताबें"),
    ("كتاب", "كِتَاب جديد"),
    ("ｒｅｄｉｓ", "Redis"),
    ("backup", "back\xadup"),
    ("user id", "getUserById"),
    ("http server", "HTTPServer"),
    ("retry limit", "MAX_RETRY_LIMIT"),
    ("getuserbyid", "get_user_by_id"),
    ("which database?", "staging-db"),
    ("postgres", "postgresql"),
    ("US", "Ships to the US only"),
    ("half \ud83d emoji", "an emoji \udc00 cut in half"),
]


@pytest.mark.parametrize(("query", "text"), FINDS, ids=range(len(FINDS)))
def test_a_query_finds_its_text_and_no_other(query, text):
    index = Index(["Something else entirely", "Погода хорошая", "今天天气很好", text])
    assert [hit.position for hit in index.search(query, 5)] == [3]


@pytest.mark.parametrize(
    ("query", "near"),
    [("get_user_id", "get id user"), ("v1.2.3", "v1.3.2"), ("C++", "C#"), ("C#", "C"), ("app.py", "py app")],
)
def test_a_whole_identifier_outranks_its_parts(query, near):
    assert Index([near, query]).search(query, 2)[0].position == 1


def test_function_words_are_no_terms():
    assert terms("What is it that they don't have?") == []
