"""Codes that name one language, or forms of it that are written almost alike."""

from collections.abc import Collection

# A macrolanguage of ISO 639-3, and the member that its code means in practice.
_SYNONYMS = """
no:nb sh:hbs ms:zlm ku:kmr ak:tw sq:als ff:fuc ps:pbu or:ory mg:plt yi:ydd gn:gug qu:quz ay:ayr kok:gom kr:knc
kg:kng kv:kpv sc:src iu:ike za:zyb oj:ojg cr:cwd doi:dgo bik:bcl din:dik zza:diq chm:mhr bua:bxr bal:bcc
jv:jw ro:mo
"""
# A macrolanguage, and those of its other members that share its script.
_MEMBERS = """
no:nn sh:hr,bs,sr,cnr ms:id zh:yue,wuu,nan,hak,gan,hsn,cjy ar:arz,ary,arq,aeb,ayl,apd,apc,ajp,acm,acq,afb,ars
fa:prs ak:fat sq:aln sw:swc om:gax,hae,orc ff:fuv,fub,fuf,fuh,ffm ps:pbt,pst qu:quy,quh kok:knn ne:dty sc:sro
"""
_SYNONYM_OF = {
    code: other for pair in _SYNONYMS.split() for code, other in (pair.split(":"), pair.split(":")[::-1])
}
_MACROLANGUAGE_OF = {
    member: entry.partition(":")[0]
    for entry in (_SYNONYMS + _MEMBERS).split()
    for member in entry.partition(":")[2].split(",")
}


def macrolanguage(code: str) -> str:
    """`nb`, `nn` and `no` all give `no`. A language that belongs to none gives its own code."""
    return _MACROLANGUAGE_OF.get(code, code)


def same_language(code: str, known: Collection[str]) -> str:
    """The one of `known` that is this very language, as `no` is `nb`. Without one, `code` itself."""
    return next((lang for lang in (code, _SYNONYM_OF.get(code, code)) if lang in known), code)


def covering_language(code: str, known: Collection[str]) -> str:
    """As `same_language`, or else the known macrolanguage that covers it, as `no` covers `nn`."""
    # People write `ms` for Malay alone, although ISO has it cover Indonesian.
    covering = code if code == "id" else macrolanguage(code)
    return next((lang for lang in (same_language(code, known), covering) if lang in known), code)


def closest_language(code: str, known: Collection[str]) -> str:
    """As `covering_language`, or else the first known form of the same macrolanguage, as `sr` is for `hr`."""
    if code in known:
        return code
    if (covering := covering_language(code, known)) in known:
        return covering
    return next((lang for lang in known if macrolanguage(lang) == macrolanguage(code)), code)
