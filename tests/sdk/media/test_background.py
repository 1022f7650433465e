import itertools
import threading

import pytest

from sdk.media.background import QUEUE_DEPTH, read_ahead, write_behind


def test_items_keep_their_order_and_few_are_in_flight():
    written, leads = [], []

    def produce():
        for item in range(200):
            leads.append(item - len(written))
            yield item

    with read_ahead(produce()) as items, write_behind(written.append) as write:
        for item in items:
            write(item)
    assert written == list(range(200))
    assert max(leads) <= 2 * QUEUE_DEPTH + 3


def test_the_three_stages_run_at_once():
    together = threading.Barrier(3, timeout=30)

    def meet(item, at):
        if item == at:
            together.wait()
        return item

    with read_ahead(meet(item, 2) for item in range(3)) as items, write_behind(lambda item: meet(item, 0)) as write:
        for item in items:
            write(meet(item, 1))
    assert not together.broken


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", ["read", "paint", "write"])
def test_a_failure_in_any_stage_stops_an_endless_job(failing, error):
    def step(stage, item):
        if stage == failing and item == 20:
            raise error
        return item

    with (
        pytest.raises(error),
        read_ahead(step("read", item) for item in itertools.count()) as items,
        write_behind(lambda item: step("write", item)) as write,
    ):
        for item in items:
            write(step("paint", item))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("impasto-stage")]


def test_a_failure_on_the_last_item_is_not_lost():
    with pytest.raises(ZeroDivisionError), write_behind(lambda item: 1 / item) as write:
        write(0)
