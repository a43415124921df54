"""Why a log cannot tell, each with its cure."""

NO_EXPLORATION = (
    "There was no exploration: rows with a probability of 1 say nothing of the other arms. Set the "
    "experiment's explore to 0.1 or so, and evaluate the log from then on. If the arms had fixed "
    "shares, add --randomised."
)
SMALL_SAMPLE = (
    "The effective sample is too small: too few rows chose alike, or a few with tiny probabilities "
    "outweigh the rest. Collect a longer log, or raise explore."
)
LOW_WEIGHTS = (
    "The importance weights average less than 1, so some of the traffic had next to no chance of "
    "these choices, or rows are missing. Set explore above 0, log the candidates of each row if "
    "arms come and go, and keep the rows that earned nothing."
)
HIGH_WEIGHTS = (
    "The importance weights average more than 1, so the probabilities are too low, or rows of "
    "other arms are missing. Log the served arm's exact probability, and keep every row."
)
NOT_A_CANDIDATE = (
    "Not every row had the arm among its candidates. To compare it with the others, evaluate a "
    "part of the log in which it could always be served."
)
NO_TARGET = (
    "In some rows the target is empty, or is not one of that row's candidates. Name an arm that "
    "could be served in every row, spelled as the log spells it."
)
TOO_EARLY = (
    "Rewards may still be to come: the log is too young to show how long they take, or has them "
    "for only a short run of its decisions. Export it again when more have come or, if you know "
    "that none will, add --finished."
)
NO_FEATURES = "There are no features. Name the columns that describe a visitor with --features."


def no_probability(rows: int, of: int) -> str:
    if rows == of:
        cure = "Log the probability of each arm that is served or, if the shares were fixed, add"
        return f"No row has a probability. {cure} --randomised."
    return (
        f"There is no probability in {rows:,} of the {of:,} rows. Fill it in, or evaluate a part "
        "of the log that has it throughout, as the export's since and until can give."
    )


def uneven_shares(where: str) -> str:
    return (
        f"The arms were not given out in fixed shares: theirs differ {where}. Log the probability "
        "of each row in place of --randomised, or evaluate a part in which the shares were fixed."
    )
