"""Blocking work has a thread only while it lasts, and waits for no other source's."""

import threading

import pytest

from agent.loops.threads import OnDemandThread

PATIENCE = 30


def test_the_thread_ends_with_its_work_and_another_takes_the_next():
    worker = OnDemandThread("source")
    first = worker.submit(threading.current_thread).result(PATIENCE)
    first.join(PATIENCE)
    assert not first.is_alive()
    assert worker.submit(threading.current_thread).result(PATIENCE) is not first


def test_jobs_run_in_order_past_one_that_fails_or_is_cancelled():
    worker, gate, done = OnDemandThread("source"), threading.Event(), []
    worker.submit(gate.wait, PATIENCE)
    failing = worker.submit(int, "no number")
    jobs = [worker.submit(done.append, number) for number in range(4)]
    assert jobs[1].cancel()
    gate.set()
    jobs[-1].result(PATIENCE)
    assert done == [0, 2, 3]
    with pytest.raises(ValueError, match="no number"):
        failing.result()


def test_any_number_that_hang_delay_no_other():
    gate = threading.Event()
    hanging = [OnDemandThread("hanging").submit(gate.wait, PATIENCE) for _ in range(50)]
    assert OnDemandThread("healthy").submit(int, "1").result(PATIENCE) == 1
    assert not any(each.done() for each in hanging)
    gate.set()
