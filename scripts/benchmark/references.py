"""The servers that Highdraw is compared with: `python -m benchmark.references NAME PORT`."""

import os
import sys
from pathlib import Path

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from highdraw.cli.serve import UVICORN_OPTIONS


class Ask(BaseModel):
    experiment: str


class Answer(BaseModel):
    arm: str


class Base(DeclarativeBase):
    pass


class Arm(Base):
    __tablename__ = "arms"
    id: Mapped[int] = mapped_column(primary_key=True)
    alpha: Mapped[float] = mapped_column(default=1)
    beta: Mapped[float] = mapped_column(default=1)


class Decision(Base):
    __tablename__ = "decisions"
    id: Mapped[int] = mapped_column(primary_key=True)
    arm: Mapped[int]


def add_yardstick(app: FastAPI) -> None:
    @app.post("/select")
    async def empty(ask: Ask) -> Answer:
        return Answer(arm="a")


def add_baseline(app: FastAPI) -> None:
    """The plain design: a sync route, an ORM session and a commit for each request."""
    folder = Path(os.environ["HIGHDRAW_DATA_DIR"]).parent
    engine = create_engine(f"sqlite:///{folder}/plain.db", connect_args={"timeout": 60})
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add_all(Arm() for _ in range(10))

    @app.post("/select")
    def plain(ask: Ask) -> Answer:
        with Session(engine) as session, session.begin():
            arms = session.scalars(select(Arm)).all()
            draws = np.random.default_rng().beta([a.alpha for a in arms], [a.beta for a in arms])
            arm = arms[int(draws.argmax())]
            arm.beta = Arm.beta + 1
            session.add(Decision(arm=arm.id))
            return Answer(arm=str(arm.id))


if __name__ == "__main__":
    app = FastAPI()
    {"yardstick": add_yardstick, "baseline": add_baseline}[sys.argv[1]](app)
    app.add_api_route("/healthz", lambda: "ok")
    uvicorn.run(app, port=int(sys.argv[2]), **UVICORN_OPTIONS)
