"""`highdraw replay` as a script: `.venv/bin/python scripts/replay.py [FILE] [OPTIONS]`."""

from highdraw.cli.replay import replay

if __name__ == "__main__":
    replay()
