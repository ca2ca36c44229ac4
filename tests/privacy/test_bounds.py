import tracemalloc

from conversation import Talk

MIB = 1024 * 1024


def memory_after(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_open_calls_with_large_arguments_take_bounded_memory_and_stay_private(talk):
    calls = []

    def open_many():
        calls.extend(talk.call("put", data=f"{'x' * (MIB // 2)} Lindqvist{n} {'x' * (MIB // 2)}") for n in range(40))

    assert memory_after(open_many) < 12 * MIB

    calls[0].fails("cannot store Lindqvist0")
    calls[30].fails("cannot store Lindqvist30")
    assert talk.events.ends().values("error_message", "args_shape") == [("cannot store ***", {"data": "string"})] * 2
    assert all(talk.events.ends().values("args_hash"))


def test_ended_calls_give_their_room_back(talk):
    for _ in range(10):
        talk.call("put", data="x" * MIB).returns()
        talk.call("put", data="x" * MIB).cancel()

    assert talk.server.bytes_held == 0


def test_what_is_remembered_is_bounded():
    talk = Talk()
    talk.call("warm").fails()

    def work():
        for number in range(100):
            talk.call("read", text=f"{number} lorem " * 10_000).returns(f"{number} ipsum " * 20_000)
            if number % 20 == 0:
                talk.call("read").fails(f"no row {number}")

    assert memory_after(work) < 8 * MIB
