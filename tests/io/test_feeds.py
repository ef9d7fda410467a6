import shutil

import pytest

from mhan.data.document import Columns
from mhan.errors import MhanError

RSS = """<?xml version="1.0" encoding="{encoding}"?>
<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/" xmlns:wp="http://wordpress.org/export/1.2/"
     xmlns:media="http://search.yahoo.com/mrss/" xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/">
<channel><title>Town notes</title><language>ru</language><category>all</category>{items}</channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom" xml:lang="de"><title>Notizen</title>
<entry><id>7</id><title type="html">Rat &amp;amp; Tat</title><summary>Kurz</summary>
<category term="a"/><category term="b"/>
<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>Eins</p><p>z<b>w</b>ei</p></div></content></entry></feed>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-5"])
def test_rss(read, caplog, encoding):
    items = """<item><media:title>Фото</media:title><title>Матч</title><guid>7</guid>
        <description>Кратко</description>
        <content:encoded><![CDATA[<p>Наши победили</p>]]></content:encoded><category>a, b</category></item>
        <item><description>Второй</description></item>"""
    first, second = read(RSS.format(encoding=encoding, items=items).encode(encoding), "feed.xml")
    assert (first.id, first.lang, first.title, first.text.strip(), first.labels) == (
        "7",
        "ru",
        "Матч",
        "Наши победили",
        ("a, b",),
    )
    assert (second.text, second.labels) == ("Второй", ())
    assert "guessed" not in caplog.text


def test_atom(read):
    (entry,) = read(ATOM, "feed")
    assert (entry.id, entry.lang, entry.labels) == ("7", "de", ("a", "b"))
    assert (entry.title.split(), entry.text.split()) == (["Rat", "&", "Tat"], ["Eins", "zwei"])


def test_wordpress_gives_posts_with_categories_and_tags(read):
    item = """<item><excerpt:encoded>Hi</excerpt:encoded><content:encoded>One</content:encoded>
        <wp:post_type>{}</wp:post_type>
        <category domain="category">a</category><category domain="post_tag">b</category></item>"""
    content = RSS.format(
        encoding="utf-8", items="".join(map(item.format, ["attachment", "post", "nav_menu_item"]))
    )
    assert [(each.text, each.labels) for each in read(content, "site.xml")] == [("One", ("a",))]
    (post,) = read(content, "site.xml", columns=Columns(labels=("labels", "tags")))
    assert post.label_sets == {"labels": ("a",), "tags": ("b",)}


def test_a_cut_off_feed_is_refused(read):
    with pytest.raises(MhanError, match=r"feed.xml: is not valid XML.*line 4"):
        read(ATOM[:-20], "feed.xml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("packed", [False, True])
def test_of_a_folders_xml_files_only_the_feeds_are_read(read, tmp_path, caplog, encoding, packed):
    (folder := tmp_path / "site").mkdir()
    (folder / "feed.xml").write_text(ATOM, encoding)
    (folder / "sitemap.xml").write_text('<?xml version="1.0"?><urlset><url/></urlset>')
    name = shutil.make_archive(folder, "zip", folder) if packed else folder
    assert [each.id for each in read(None, name)] == ["7"]
    assert "sitemap.xml" in caplog.text and "feed.xml" not in caplog.text


def wordpress(*posts, kind="post"):
    item = "<item><content:encoded>One</content:encoded><wp:post_type>{}</wp:post_type>{}</item>"
    return RSS.format(encoding="utf-8", items="".join(item.format(kind, post) for post in posts))


def term(taxonomy, name, slug=""):
    return f'<category domain="{taxonomy}" nicename="{slug}"><![CDATA[{name}]]></category>'


@pytest.mark.parametrize("taxonomy", ["author", "post_format", "post_translations", "series", "text"])
def test_other_taxonomies_are_labels_only_when_they_are_named(read, taxonomy):
    content = wordpress(term(taxonomy, "x") + term("category", "a"))
    assert [(post.text, post.labels) for post in read(content, "site.xml")] == [("One", ("a",))]
    assert read(content, "site.xml", columns=Columns(labels=f"taxonomies.{taxonomy}"))[0].labels == ("x",)


def test_polylang_gives_each_post_its_language(read):
    content = wordpress(term("language", "Suomi", "fi") + term("category", "a"), term("category", "b"))
    assert [(post.lang, post.labels) for post in read(content, "site.xml")] == [
        ("fi", ("a",)),
        ("ru", ("b",)),
    ]


def test_the_names_of_categories_are_as_wordpress_shows_them(read):
    names = ["Food &amp; Drink", "Kids&#039; corner", "Q&notes", "Uncategorized", "Non classé"]
    posts = read(wordpress(*(term("category", name) for name in names)), "site.xml")
    assert [post.labels for post in posts] == [("Food & Drink",), ("Kids' corner",), ("Q&notes",), (), ()]


@pytest.mark.parametrize("kind", ["acf-field", "oembed_cache", "wp_template", "wpcf7_contact_form"])
def test_what_wordpress_stores_as_posts_for_itself_is_left_out(read, kind):
    with pytest.raises(MhanError, match="no documents"):
        read(wordpress("", kind=kind), "site.xml")


def test_the_domain_of_a_category_in_plain_rss_changes_nothing(pairs):
    items = '<item><description>One</description><category domain="urn:desk">a</category></item>'
    assert pairs(RSS.format(encoding="utf-8", items=items), "feed.xml") == [("One", "a")]


@pytest.mark.parametrize(
    "mark",
    [
        '<category scheme="http://schemas.google.com/g/2005#kind" term="urn:kind#{0}"/>',
        '<type xmlns="http://schemas.google.com/blogger/2018">{1}</type>',
    ],
)
def test_blogger_gives_only_its_posts(pairs, mark):
    entries = "".join(
        f'<entry>{mark.format(kind, kind.upper())}<category scheme="urn:blog" term="a"/>'
        f"<content>A {kind}</content></entry>"
        for kind in ("template", "settings", "post", "comment")
    )
    assert pairs(f'<feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>', "a.xml") == [("A post", "a")]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("a\x1d b\x08", "a b"),
        ("<![CDATA[a\x0bb]]>", "a b"),
        ("a&#29;&#x0C;b&#x1f;&#233;", "a bé"),
        ("caf&eacute; &lt; 3", "café < 3"),
        ("R&D <![CDATA[in Q&A\n& more]]> & so on", "R&D in Q&A\n& more & so on"),
    ],
)
def test_characters_that_xml_forbids_are_read_as_meant(pairs, written, text):
    content = (
        f'<!DOCTYPE rss SYSTEM "rss.dtd"><rss><channel><item><description>{written}</description></item>'
    )
    assert pairs(content + "</channel></rss>", "feed.xml") == [(text,)]


NEWS_ITEM = """<newsItem xmlns="http://iptc.org/std/nar/2006-10-01/" guid="urn:1" xml:lang="en">
<itemMeta><versionCreated>2025-02-03T10:00:00Z</versionCreated></itemMeta>
<contentMeta><language tag="de-AT"/><headline> Sturm </headline><description>Kurz</description>
<subject type="cpnat:abstract" qcode="t:1"><name xml:lang="en">weather</name><name xml:lang="de">Wetter</name>
<broader qcode="t:0"><name>Natur</name></broader></subject><subject qcode="t:2"/>
<subject type="cpnat:geoArea" qcode="g:9"><name>Graz</name></subject></contentMeta>
<contentSet>{}</contentSet></newsItem>"""


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (
            "<inlineXML><nitf><body><body.head><byline>Von A.</byline></body.head><body.content><p>In\n"
            "<city>Graz</city>.</p><p>Zwei</p></body.content></body></nitf></inlineXML>",
            "In Graz.\n\nZwei",
        ),
        ("<inlineXML><html><head><title>x</title></head><body>A<br/>B</body></html></inlineXML>", "A\n\nB"),
        ("<inlineData>Eins</inlineData>", "Eins"),
        ('<inlineData encoding="e:base64">AAAA</inlineData><remoteContent href="a.jpg"/>', "Kurz"),
    ],
)
def test_newsml(read, content, text):
    (story,) = read(NEWS_ITEM.format(content), "story.xml")
    assert (story.id, story.lang, story.date) == ("urn:1", "de", "2025-02-03T10:00:00Z")
    assert (story.title, story.text, story.labels) == ("Sturm", text, ("Wetter", "t:2"))


def test_a_folder_of_newsml_messages_with_codes_as_labels(read, tmp_path):
    stories = "".join(NEWS_ITEM.format(f"<inlineData>{text}</inlineData>") for text in ("Eins", "Zwei"))
    (tmp_path / "1.xml").write_text(
        '<newsMessage xmlns="http://iptc.org/std/nar/2006-10-01/"><header/>'
        f"<itemSet><packageItem/>{stories}</itemSet></newsMessage>"
    )
    found = [(each.text, *each.labels) for each in read(None, tmp_path, columns=Columns(labels="qcodes"))]
    assert found == [("Eins", "t:1", "t:2"), ("Zwei", "t:1", "t:2")]
