"""The usual names of each kind of column, in the major languages."""

import re
import unicodedata
from functools import lru_cache

# "text" is the document itself. A "teaser" is joined to it, and so is a "summary" unless a column is
# called text outright. An "item" is the document only where nothing else is.
_NAMES = {
    "id": """
        id uid uuid guid docid documentid articleid storyid newsid postid itemid contentid identifier
        artikelid kennung identifiant identificador ид идентификатор معرف المعرف شناسه 编号 編號
    """,
    "lang": """
        lang language languagecode langcode locale sprache langue idioma lengua língua lingua taal język dil
        язык мова لغة اللغة زبان भाषा 语言 語言 言語 언어 lugha bahasa kieli språk
    """,
    "date": """
        date datetime published publishedat publisheddate publishdate publicationdate pubdate datepublished
        created createdat timestamp datum veröffentlicht fecha tarih дата تاريخ التاريخ تاریخ तारीख दिनांक
        日期 日付 날짜 tarehe tanggal
    """,
    "title": """
        title headline heading articletitle titel überschrift ueberschrift schlagzeile titre título titular
        manchete titolo kop tytuł başlık заголовок название назва عنوان العنوان تیتر शीर्षक 标题 標題 タイトル
        見出し 제목 kichwa judul otsikko
    """,
    "text": """
        text texts body content contents fulltext bodytext articletext articlebody maintext plaintext
        inhalt artikeltext volltext fließtext haupttext texte contenu corps texto contenido cuerpo conteúdo
        corpo testo contenuto tekst inhoud treść metin içerik текст содержание зміст نص النص محتوى المحتوى متن
        محتوا पाठ सामग्री 正文 内容 內容 文本 本文 テキスト 본문 내용 텍스트 maandishi teks isi konten teksti
    """,
    "teaser": """
        teaser lead lede standfirst intro subtitle subheadline vorspann anriss untertitel chapeau chapô
        entradilla bajada subtítulo sommario лид анонс لید 导语 リード
    """,
    "summary": """
        summary abstract description excerpt zusammenfassung beschreibung résumé resumen descripción resumo
        descrição özet описание аннотация ملخص الملخص خلاصه सारांश 摘要 概要 요약
    """,
    "item": """
        article story document doc news message review comment sentence post tweet transcript artikel
        nachricht beitrag artículo noticia artigo articolo haber статья новость стаття مقال المقال خبر الخبر
        लेख 文章 新闻 記事 기사 habari berita
    """,
    "labels": """
        label labels labelname labeltext category categories class classes tag tags topic topics section
        sections keyword keywords subject subjects genre target desk theme themes kategorie kategorien ressort
        rubrik thema themen klasse schlagwort schlagworte schlagwörter stichworte stichwörter catégorie
        catégories rubrique étiquette étiquettes motsclés classe categoría categorías etiqueta etiquetas
        sección tema temas seção editoria rótulo categorie etichetta etichette sezione rubriek kategoria
        kategori etiket etiketler категория категории рубрика рубрики раздел тема темы тег теги метка метки
        класс категорія розділ تصنيف التصنيف فئة الفئة قسم القسم وسوم الوسوم موضوع الموضوع دسته دستهبندی
        برچسب برچسبها श्रेणी टैग विषय 类别 類別 分类 分類 标签 標籤 栏目 カテゴリ カテゴリー タグ ラベル
        cats subjecturis 카테고리 분류 태그 라벨 lebo mada
    """,
}
_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_BODY_PARTS = {"text", "body", "content", "inhalt", "texte", "contenu", "texto", "текст"}
_BODY_QUALIFIERS = {
    "article", "story", "news", "post", "review", "message", "document", "doc", "page", "item", "tweet",
    "comment", "main", "full", "raw", "clean", "cleaned", "plain", "html", "encoded", "rendered", "статьи",
}  # fmt: skip
LONGEST_NAME = 60


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    letters = unicodedata.normalize("NFKD", name.replace("ı", "i")).casefold()
    return "".join(filter(str.isalnum, letters)) or name.strip()


def plain_key(name: str) -> str:
    """A name's key without a final number, so that `tags (2)` counts as `tags`."""
    return column_key(name).rstrip("0123456789")


_KINDS = {column_key(name): kind for kind, names in _NAMES.items() for name in names.split()}


def column_kind(name: str) -> str | None:
    """What a column of this name usually holds."""
    if len(name) > LONGEST_NAME:
        return None
    kind = _KINDS.get(plain_key(name))
    if kind is None:
        parts = {part.lower() for part in _PARTS.findall(name)}
        if parts & _BODY_PARTS and parts <= _BODY_PARTS | _BODY_QUALIFIERS:
            return "text"
    return kind
