"""What an upload says, in terms of the Files page's own fields."""

import re

from ...files.columns import CONTEXT

LABELS = {
    "at": "Date of the whole file",
    "day_first": "Day comes first",
    "decimal": "Decimal mark",
    "encoding": "Encoding",
    "file": "File",
    "metric": "Count these as",
    "sheet": "Sheet",
    "timezone": "Time zone",
    "where": "Only these rows",
}
MENUS = {"at": "Date or time", "id": "ID", "replace": "Is a correction"}
TICK = "tick “These rows correct earlier ones”"
QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
PHRASES = {
    " With curl, use --data-binary: -d drops line ends.": "",
    "upload them as observations": "choose “Traffic from somewhere else”",
    "send the new total with replace: true": f"upload the new total and {TICK}",
    "send columns=value:-": "choose “Each row is a success” in the menu “Value”",
    "set replace": TICK,
    "Send the token exactly as select gave it": "It must be exactly what your site was given",
    "Send the same visitor as select got": "It must be the one that your site told Highdraw",
    "give either decision, or else experiment and visitor": "the row needs a decision or a visitor",
    "needs id or at": "needs an ID or a date",
    "give its time in at": "choose its column in the menu “Date or time”",
    "reward_window": "time to wait for a result",
}
RULES = {
    "quoted": QUOTED,  # the file's own text stays as it is
    "missing": rf"no column is headed (?P<names>(?:{QUOTED}| or )+); the headings are .*?:HEADING",
    "menu": r"with columns=(?P<column>[\w.-]+):HEADING",
    "filter": r"with where=(?P<rows>.*)(?=\.$)",
    "option": rf"[Tt]he option (?P<field>{'|'.join(LABELS)})\b",
    "place": r"^(?P<name>at|id)(?=: )",
    "phrase": "|".join(map(re.escape, PHRASES)),
}
ANY_RULE = re.compile("|".join(f"(?P<{name}>{rule})" for name, rule in RULES.items()))


def menu_label(column: str) -> str:
    if column.startswith(CONTEXT):
        return f"Feature {column.removeprefix(CONTEXT)}"
    return MENUS.get(column, column.capitalize())


def reworded(message: str) -> str:
    return ANY_RULE.sub(_in_other_words, message)


def _in_other_words(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "missing" if found["names"].count(" or ") > 1:
            return "none of the headings is a known one. Choose the columns in the menus"
        case "missing":
            menus = " or ".join(
                f"“{menu_label(name[1:-1])}”" for name in found["names"].split(" or ")
            )
            return f"no column was taken for {menus}. Choose one in that menu"
        case "menu":
            return f"in the menu “{menu_label(found['column'])}”"
        case "filter":
            return f"by typing “{found['rows']}” under “{LABELS['where']}”"
        case "option":
            return f"“{LABELS[found['field']]}”"
        case "place":
            return {"at": "time", "id": "ID"}[found["name"]]
    return PHRASES.get(found[0], found[0])
