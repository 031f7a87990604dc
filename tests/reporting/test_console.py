import logging
import time

from fen_dist.reporting import console
from tests.processes import wait_until

log = logging.getLogger("data_prep.anywhere")


def test_a_silence_is_broken_by_the_latest_status_and_only_by_that(monkeypatch, capsys):
    monkeypatch.setattr(console, "LONGEST_SILENCE", 0.5)
    monkeypatch.setattr(console, "_in_a_debugger", lambda: False)
    printed = []
    with console.printing_the_log():
        log.warning("A gap")
        for chunk in range(3):
            log.debug("Chunk %d", chunk)
        wait_until(lambda: printed.extend(capsys.readouterr().out.splitlines()) or len(printed) > 1)
    assert printed[0] == "Warning: A gap" and printed[1].endswith(" s] Chunk 2")
    capsys.readouterr()
    time.sleep(0.6)
    assert not capsys.readouterr().out
