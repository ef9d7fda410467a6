"""SogouC: a folder for each class code. Credits that name Sohu's section are removed."""

import html
import re
from pathlib import Path

from data_prep.articles import Article
from data_prep.reading import read_text
from data_prep.recipe import Recipe
from data_prep.splitting import split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

TEXTS = "ClassFile/train/*/*.txt"
CREDIT = re.compile(
    r"【?搜狐(?:体育|IT|财经|健康|旅游|教育|招聘|文化|军事)(?:讯|消息)?】?[:\N{FULLWIDTH COLON}]?"
)


def build(source: Path, folder: Path) -> None:
    names = dict(re.findall(r"(C\d+)\s+(\S+)", read_text(source / "ClassCode.txt")))
    articles = (
        Article(CREDIT.sub("", html.unescape(read_text(path))), [names.get(path.parent.name, "")])
        for path in sorted(source.glob(TEXTS))
    )
    write_corpus(folder, {"zh": split_anew(articles)})


RECIPE = Recipe(
    summary="SogouC (Sohu news 2006), Chinese, 9 sections",
    licence="none stated",
    citation="Sogou Labs, SogouC",
    build=build,
    upstream=Upstream(
        repository="zpppy/cnn-svm-chinese-text-classification",
        commit="ab6f72b2ed2fb955de5341a53cf7d7ab3bfa1ab8",
        root="libsvm-Text-Classification/SogouC",
        files=("ClassCode.txt", TEXTS),
        checksum="03b463d5711671f58c22be8bb9834bc5da1acbadb86a6036d5637458f2ab3937",
    ),
)
