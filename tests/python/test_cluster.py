"""Every rank runs these, whatever their number."""

import numpy as np
import pytest

import sidus
from sidus import read, read_write, reduce, write


def test_a_token_goes_round_the_ranks(world):
    tokens = [world.empty("token", 2, int, owner=rank) for rank in range(world.size)]
    world.submit("start", write(tokens[0]), cpu=lambda token: token.fill(0))

    def pass_on(old, new):
        new[...] = old[0] + 1, world.rank

    for step in range(1, 10):
        old, new = tokens[(step - 1) % world.size], tokens[step % world.size]
        world.submit("pass", read(old), write(new), cpu=pass_on)
    assert new.get().tolist() == [9, new.owner] == [9, 9 % world.size]


@pytest.mark.parametrize("make_view", [np.asfortranarray, lambda a: a[::2, 1::2]], ids=["Fortran", "strided"])
def test_only_the_owners_array_is_borrowed(world, make_view):
    last = world.size - 1
    expected = make_view(np.arange(24.0).reshape(4, 6))
    mine = make_view(np.arange(24.0).reshape(4, 6) * (world.rank == last))
    x = world.borrow("x", mine, owner=last)
    world.submit("negate", read_write(x), cpu=lambda x: np.negative(x, out=x), rank=0)
    np.testing.assert_array_equal(x.get(), -expected)
    world.wait()
    np.testing.assert_array_equal(mine, -expected * (world.rank == last))


def test_every_rank_contributes_to_a_reduction(world):
    total = world.empty("total", 2, owner=0)
    summed = sidus.Reduction(np.add)
    for rank in [*range(world.size)] * 2:
        world.submit("add", reduce(total, summed), cpu=lambda t: np.add(t, [1, world.rank], out=t), rank=rank)
    assert total.get().tolist() == [2 * world.size, 2 * sum(range(world.size))]


def test_pieces_travel_and_handles_migrate(world):
    x = world.borrow("x", np.zeros((3, 2)), owner=0)
    world.migrate(x, world.size - 1)
    for index, piece in enumerate(world.partition(x, 3)):
        world.submit("mark", write(piece), cpu=lambda piece: piece.fill(world.rank), rank=index % world.size)
    assert (x.owner, x.get()[:, 1].tolist()) == (world.size - 1, [index % world.size for index in range(3)])


def test_replicated_data_is_each_ranks_own(world):
    mine = world.value("mine", owner=None)
    world.submit("note", write(mine), cpu=lambda box: setattr(box, "value", lambda: world.rank))
    assert (mine.owner, mine.get()()) == (None, world.rank)


def test_objects_and_futures_travel_by_pickle(world):
    visited = world.value("visited", {"ranks": []}, owner=0)
    for rank in range(world.size):
        world.submit(
            "visit", read_write(visited), cpu=lambda box: box.value["ranks"].append(world.rank), rank=rank
        )
    large = world.spawn("large", read(visited), cpu=lambda seen: seen["ranks"] * 100_000, rank=world.size - 1)
    length = world.spawn("length", read([large]), cpu=lambda lists: len(lists[0]), rank=0)
    assert (visited.get(), length.result()) == ({"ranks": [*range(world.size)]}, 100_000 * world.size)


def test_objects_never_go_to_the_disk(tmp_path):
    with (
        sidus.Runtime(cuda_devices=0, host_memory="2M", disk_directory=tmp_path) as rt,
        sidus.Cluster(rt) as world,
    ):
        objects = [world.spawn("make", cpu=lambda: bytearray(1 << 20), rank=0) for _ in range(8)]
        first = objects[0].result()
        assert [len(each.result()) for each in objects] == [1 << 20] * 8
        assert (objects[0].result() is first, rt.counters().evictions) == (True, 0)


def test_an_object_that_cannot_be_pickled_fails_its_task(world):
    world.spawn("closure", cpu=lambda: lambda: None, rank=world.size - 1)
    with pytest.raises(sidus.TaskError, match=r'"closure" failed: .*(pickle|local object)'):
        world.wait()


def test_an_exception_arrives_with_its_traceback_on_every_rank(world):
    def deep_inside(_):
        raise ValueError("no such luck " + "!" * 10_000 + "?")

    last = world.size - 1
    x = world.empty("x", owner=last)
    world.submit("unlucky", write(x), cpu=deep_inside)
    for wait in x.get, world.wait:
        with pytest.raises(
            sidus.TaskError, match=rf'test_cluster.py:\d+: rank {last}: task "unlucky"'
        ) as caught:
            wait()
        assert "in deep_inside\n    raise ValueError" in str(caught.value)
        assert str(caught.value).endswith("!?")
        assert isinstance(caught.value.__cause__, ValueError) == (world.rank == last)


def test_closing_raises_a_failure_on_every_rank(rt):
    with pytest.raises(sidus.TaskError, match="ZeroDivisionError"), sidus.Cluster(rt) as world:
        world.submit("unlucky", cpu=lambda: 1 / 0, rank=0)


def test_mistakes_are_refused_on_every_rank(rt, world):
    with pytest.raises(sidus.Error, match="a cluster takes the handles that it has made"):
        world.submit("stray", write(rt.empty("x")), cpu=print)
    with pytest.raises(sidus.Error, match="give it to that cluster"):
        rt.submit("stray", write(world.empty("x", owner=0)), cpu=print)
    with pytest.raises(sidus.Error, match="ranks are 0 to"):
        world.value("x", owner=world.size)
    with pytest.raises(sidus.Error, match="only where it was spawned"):
        world.submit("stray", read(rt.spawn("local", cpu=int)), cpu=print)


def test_one_rank_may_acquire_and_write(world):
    last = world.size - 1
    x, note = world.borrow("x", np.ones(2), owner=0), world.value("note", "old", owner=0)
    with world.acquire(read_write(x), rank=last) as array, world.acquire(read_write(note), rank=last) as box:
        assert (array is None, box is None) == (world.rank != last,) * 2
        if world.rank == last:
            array += 1
            box.value += " and new"
    assert (x.get().tolist(), note.get()) == ([2, 2], "old and new")
    with pytest.raises(TypeError, match="only with rank="):
        world.acquire(write(x))
