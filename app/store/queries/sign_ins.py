"""Who is signed in to the dashboard. A row holds hashes only: of the cookie, and of the key."""

from sqlalchemy import select

from ..engine.session import Session
from ..engine.transaction import Transaction
from ..tables import sign_ins

MOST_PER_KEY = 500


def add(transaction: Transaction, digest: bytes, key_digest: bytes, lifetime: int) -> None:
    """Also clears away expired sign-ins, and a key's oldest once it has too many."""
    surplus = (
        select(sign_ins.c.digest)
        .filter_by(key_digest=key_digest)
        .order_by(sign_ins.c.expires_at.desc())
        .offset(MOST_PER_KEY - 1)
    )
    expired = sign_ins.c.expires_at <= transaction.now
    transaction.execute(sign_ins.delete().where(expired | sign_ins.c.digest.in_(surplus)))
    row = {"digest": digest, "key_digest": key_digest, "expires_at": transaction.now + lifetime}
    transaction.execute(sign_ins.insert(), row)


def key_digest(session: Session, digest: bytes, now: int) -> bytes | None:
    query = select(sign_ins.c.key_digest).filter_by(digest=digest)
    return session.execute(query.where(sign_ins.c.expires_at > now)).scalar()


def remove(transaction: Transaction, digest: bytes) -> None:
    transaction.execute(sign_ins.delete().filter_by(digest=digest))
