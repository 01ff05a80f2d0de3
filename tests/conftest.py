import signal
from typing import NamedTuple

import pytest
from hypothesis import settings

from npucc.cli import main

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def npucc_command(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as leaving:
            main([str(argument) for argument in arguments])
        return Outcome(leaving.value.code, *capsys.readouterr())

    return run
