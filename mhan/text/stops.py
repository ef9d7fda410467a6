"""The marks that end a sentence, other than the full stop."""

# Unicode's Sentence_Terminal beyond ASCII, as code points. A test compares it with the `regex` package's.
_TERMINALS = """
    589 61D-61F 6D4 700-702 7F9 837 839 83D-83E 964-965 104A-104B 1362 1367-1368 166E 1735-1736
    17D4-17D5 1803 1809 1944-1945 1AA8-1AAB 1B4E-1B4F 1B5A-1B5B 1B5E-1B5F 1B7D-1B7F 1C3B-1C3C 1C7E-1C7F
    2024 203C-203D 2047-2049 2CF9-2CFB 2E2E 2E3C 2E53-2E54 2E60-2E61 3002 A4FF A60E-A60F A6F3 A6F7
    A876-A877 A8CE-A8CF A92F A9C8-A9C9 AA5D-AA5F AAF0-AAF1 ABEB FE12 FE15-FE16 FE52 FE56-FE57 FF01 FF0E
    FF1F FF61 10A56-10A57 10F55-10F59 10F86-10F89 11047-11048 110BE-110C1 11141-11143 111C5-111C6 111CD
    111DE-111DF 11238-11239 1123B-1123C 112A9 113D4-113D5 1144B-1144C 115C2-115C3 115C9-115D7
    11641-11642 1173C-1173E 11944 11946 11A42-11A43 11A9B-11A9C 11C41-11C42 11EF7-11EF8 11F43-11F44
    16A6E-16A6F 16AF5 16B37-16B38 16B44 16D6E-16D6F 16E98 1BC9F 1DA88
"""
_RANGES = [[int(code, 16) for code in entry.split("-")] for entry in _TERMINALS.split()]
# Unicode leaves out the ellipsis, the Greek question mark and Tibetan's shad. Bengali is often typed with
# the numerator four for its danda.
_ALSO = "!?…\u037e།༎৷"

STOPS = frozenset(_ALSO).union(chr(code) for ends in _RANGES for code in range(ends[0], ends[-1] + 1))
# The stops that need no space after them. Those that look like a point are left out because they occur in
# numbers, and those beyond U+FFFF because they would slow down the search of every text.
UNSPACED_STOPS = "".join(sorted(stop for stop in STOPS - set("!?…․﹒．") if stop <= "\uffff"))
