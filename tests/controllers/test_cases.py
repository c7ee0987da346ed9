"""A run's cases, as the operator hears and judges them."""

import pytest

from tests.controllers.fakes.cluster import until

CASES = [{"stdin": "a", "expectedStdout": "a"}, {"stdin": "b", "expectedStdout": "secret"}, {"stdin": "c"}]


def verdicts(status):
    return [case["reason"] for case in status["cases"]]


@pytest.mark.parametrize("in_session", [False, True], ids=["alone", "in a session"])
async def test_the_verdicts_survive_a_restart_and_the_expected_output_stays_with_the_operator(cluster, in_session):
    where = {"sessionName": (await cluster.session()).name} if in_session else {}
    run = cluster.run("case; case; wait go; case", cases=CASES, **where)
    await until(lambda: cluster.started([run]))
    (runner,) = cluster.node.runners.values()
    assert [case.answer for case in runner.latest.batch.cases] == [b""] * 3
    async with cluster.operator_killed():
        cluster.node.signal("go")
    status = await run.ending()
    assert (status["reason"], verdicts(status)) == ("WrongOutput", ["Completed", "WrongOutput", "Completed"])
    assert cluster.started([run]) == [run]


async def test_a_lost_sandbox_leaves_the_verdicts_so_far(cluster):
    run = cluster.run("case; wait never", cases=CASES)
    await until(lambda: cluster.started([run]))
    await until(lambda: "startTime" in run.status)
    await cluster.run().ending()
    cluster.node.stop_container(run.pod, 137)
    status = await run.ending()
    assert (status["reason"], verdicts(status)) == ("SandboxLost", ["Completed", "SandboxLost", "NotStarted"])


async def test_a_runner_that_skips_cases_makes_no_success(cluster):
    status = await cluster.run("case", cases=CASES).ending()
    assert (status["reason"], status["casesPassed"]) == ("SandboxLost", 1)


@pytest.mark.parametrize("in_session", [False, True], ids=["alone", "in a session"])
async def test_an_older_runner_is_not_sent_cases(cluster, in_session):
    cluster.node.runners_isolate = False
    where = {"sessionName": (await cluster.session()).name} if in_session else {}
    status = await cluster.run("case", cases=CASES, **where).ending()
    assert (status["reason"], "newer runner" in status["message"], cluster.node.starts) == ("StartFailed", True, [])


async def test_the_output_of_all_cases_fits_the_classs_cap(cluster):
    cluster.default_class.edit(output={"outputsBytes": 50_000})
    cases = [{"stdin": "<" * 400, "expectedStdout": "<" * 400}] * 200
    status = await cluster.run(";".join(["case"] * 200), cases=cases).ending()
    assert status["casesPassed"] == 200
    assert all(case["stdoutTruncated"] for case in status["cases"])
    assert 0 < 6 * sum(len(case["stdout"]) for case in status["cases"]) < 50_000
