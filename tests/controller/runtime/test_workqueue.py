import asyncio

from fedwright.controller.runtime.workqueue import WorkQueue


def test_requests_merge_and_a_key_is_never_worked_on_twice_at_once():
    async def scenario():
        calls, gate = [], asyncio.Event()

        async def work(key):
            calls.append(key)
            await gate.wait()

        async def settle():
            for _ in range(20):
                await asyncio.sleep(0)

        queue = WorkQueue(work)
        workers = [asyncio.create_task(queue.serve()) for _ in range(4)]
        for key in "aabab":
            queue.add(key)
            await settle()
        assert calls == ["a", "b"]
        gate.set()
        await settle()
        assert sorted(calls) == ["a", "a", "b", "b"] and not any(worker.done() for worker in workers)

    asyncio.run(scenario())


def test_an_error_and_a_delay_both_bring_the_key_back():
    async def scenario():
        answers, done = [OSError("the API is away"), 0.0], asyncio.Event()

        async def work(_):
            if not answers:
                return done.set()
            if isinstance(answer := answers.pop(0), Exception):
                raise answer
            return answer

        queue = WorkQueue(work)
        worker = asyncio.create_task(queue.serve())
        queue.add("a")
        await asyncio.wait_for(done.wait(), 60)
        assert not worker.done()

    asyncio.run(scenario())
