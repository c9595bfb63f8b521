"""The thread that compiles in the background."""

from tfr_expand.compiler.worker import Worker


def test_jobs_run_in_order_and_one_that_fails_does_not_stop_the_rest(caplog):
    worker, ran = Worker(), []
    for job in (lambda: ran.append(1), lambda: 1 / 0, lambda: ran.append(2)):
        worker.submit(job)
    worker.wait()
    assert ran == [1, 2] and "ZeroDivisionError" in caplog.text
