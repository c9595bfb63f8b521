"""When the background thread takes up a job that is held back."""

import threading

import pytest

from tfr_expand.compilation import worker as module
from tfr_expand.compilation.worker import Job, Worker


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr(module, "_MOMENT_SECONDS", 0.01)
    monkeypatch.setattr(module, "_IDLE_SHARE", 0.0)  # never idle
    return Worker()


def test_a_held_job_runs_once_when_released_or_waited_for_and_not_if_dropped(worker):
    ran, done = [], threading.Event()
    released = Job(lambda: (ran.append("released"), done.set()))
    awaited = Job(lambda: ran.append("awaited"))
    for job in (Job(lambda: ran.append("dropped")), awaited, released):
        worker.hold(job)
    worker.release(released)
    assert done.wait(60) and ran == ["released"]
    worker.wait()
    worker.release(awaited)
    worker.wait()
    assert ran == ["released", "awaited"]


def test_an_idle_process_gets_its_held_jobs_done(worker, monkeypatch):
    done = threading.Event()
    worker.hold(job := Job(done.set))
    assert not done.wait(0.1)
    monkeypatch.setattr(module, "_IDLE_SHARE", float("inf"))
    assert done.wait(60), job
