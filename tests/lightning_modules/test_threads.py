from itertools import count
from threading import Event, Thread

from roadrisk.lightning_modules import threads


def test_a_spare_team_is_kept_only_while_the_process_waits_for_cores(monkeypatch):
    crowded, done, teams = iter([False, True, True, True, False, False, True, False]), Event(), count()
    team = threads._spare_team
    monkeypatch.setattr(threads, "_crowded", lambda _: done.set() if (now := next(crowded, None)) is None else now)
    monkeypatch.setattr(threads, "_spare_team", lambda done: (next(teams), team(done)))
    (watch := Thread(target=threads._watch, args=(done,))).start()
    watch.join(30)
    assert not watch.is_alive() and next(teams) == 2
