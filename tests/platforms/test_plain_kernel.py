"""The runner on a plain Linux kernel, which is what it meets in a Kata guest. runc stands in for Kata.

The code runs on the node's own kernel here. So nothing probes the node, and the cases that exhaust a limit run only
once that limit has been seen to hold.
"""

import random
from contextlib import contextmanager

import pytest

from sandboxrun import NotStartedError
from tests.e2e import test_cases, test_cli, test_doctor, test_runs, test_sdk, test_sessions
from tests.e2e.harness import Namespace, existing, manifest, shell, unique

HOG = "fill = b'x' * 2**29"
SMALL = {"memory": "256Mi"}
READ_CGROUP = "cd /sys/fs/cgroup; cat {} 2>/dev/null; true"


def cases(module, names):
    """A base class with some tests of the end-to-end suite, which then take the subclass's fixtures."""
    tests = {f"test_{name}": staticmethod(getattr(module, f"test_{name}")) for name in names.split()}
    return type("Cases", (), tests)


@pytest.fixture(scope="module")
def plain_class(make_class):
    """Makes a class like Kata's. Each has its own uid, as one kernel counts a uid's processes across all Pods."""
    runtime = unique("runc")

    def make(**fields):
        user = {"uid": random.randrange(100_000, 2**30)}
        kata = {"runtimeClassName": runtime, "separateScratch": True, "unsafeSkipProofs": {"kernel": True}}
        return make_class(**kata, user=user, **fields)

    with existing(manifest("node.k8s.io/v1", "RuntimeClass", runtime, handler="runc")):
        yield make


@pytest.fixture(scope="module", autouse=True)
def limits_hold(plain_class, common):
    code = READ_CGROUP.format("memory.max memory/memory.limit_in_bytes")
    assert common.output(**shell(code, className=plain_class(), resources=SMALL)) == f"{256 * 2**20}\n"
    code = "for n in $(seq 40); do sleep 9 & done"
    status = common.run(**shell(code, className=plain_class(), resources={"processes": 16}))
    assert (status["reason"], "16 processes" in status["message"]) == ("NonZeroExit", True), status


@pytest.fixture(scope="module")
def kills_one_process(plain_class, common):
    """As in Kata's guest. With cgroup v2, the kubelet has runc kill the whole container instead."""
    return common.output(**shell(READ_CGROUP.format("memory.oom.group"), className=plain_class())) != "1\n"


@contextmanager
def namespace_of(kind, class_name):
    """A namespace whose runs and pools have that class. `class_name` is called for each run."""

    class Plain(kind):
        def submit(self, name=None, **spec):
            return super().submit(name, **{"className": class_name()} | spec)

    with Plain.temporary() as space:
        yield space


# The cases in which the interpreter or the pipes of a warm Pod make a difference.
WARM_CASES = """
bytes_that_are_not_utf8_come_back_exactly unflushed_text_survives_a_timeout dollars_arrive_as_written a_signal_is_named
out_of_memory_keeps_what_was_printed thread_counts_follow_the_cpu_limit multiprocessing a_traceback_has_no_frame_of_ours
"""
COLD_CASES = """
text_is_unchanged stdin_is_closed_after_its_text endless_output_is_cut_and_the_log_is_bounded
a_background_process_does_not_hold_the_run an_exit_code_is_not_mistaken_for_a_timeout_or_signal
forking_without_end_meets_the_process_limit a_fork_bomb_is_ended_at_its_timeout killing_the_runner_makes_up_no_success
stopping_the_runner_does_not_outlive_the_deadline a_plot_comes_back_as_a_png every_byte_goes_in_and_comes_out
links_fifos_and_large_outputs_are_marked ten_thousand_outputs_are_cut_and_marked python_saved_on_windows_runs
a_shell_script_saved_on_windows_is_told_why_it_failed a_missing_command
"""


@pytest.fixture(scope="module")
def runs(plain_class):
    with namespace_of(Namespace, plain_class) as space:
        yield space


class TestColdRuns(cases(test_runs, WARM_CASES + COLD_CASES)):
    pass


class TestScratchAndMemory:
    @pytest.mark.parametrize("folder", ["/workspace", "/tmp", "/home/sandbox"])
    def test_each_folder_is_a_whole_memory_volume_that_the_runner_watches(self, runs, folder):
        code = f"grep ' {folder} ' /proc/self/mountinfo; exec head -c 9M /dev/zero > {folder}/a 2>/dev/null"
        status = runs.run(**shell(code, resources={"scratch": "8Mi"}))
        mount, source = (part.split() for part in status["stdout"].split(" - "))
        assert (mount[3], source[0]) == ("/", "tmpfs")
        assert (status["reason"], status["stderr"]) == ("NonZeroExit", "")
        assert "filled its 8Mi" in status["message"]

    def test_scratch_bounds_a_file_where_the_volume_does_not(self, runs):
        """Kata's memory volumes are larger than scratch, as /dev/shm is here."""
        status = runs.run(**shell("head -c 9M /dev/zero > /dev/shm/a; exit", resources={"scratch": "1Mi"}))
        assert "larger than its 1Mi of scratch" in status["message"]

    def test_the_memory_kill_of_a_child_ends_the_run_with_its_files(self, runs, kills_one_process):
        code = f'echo kept > out; python -c "{HOG}" || exit 3'
        status = runs.run(**shell(code, resources=SMALL, outputs=["out"]))
        assert (status["reason"], "256Mi" in status["message"]) == ("OutOfMemory", True), status
        files = [file["content"] for file in status.get("outputs", [])]
        assert (status.get("exitCode"), files) == ((3, ["kept\n"]) if kills_one_process else (None, []))

    def test_files_that_fill_the_memory(self, runs):
        code = "for folder in /workspace /tmp ~; do head -c 120M /dev/zero > $folder/a || exit; done"
        status = runs.run(**shell(code, resources=SMALL))
        assert status["reason"] == "OutOfMemory", status

    def test_another_sigkill_is_not_blamed_on_memory(self, runs):
        status = runs.run(**shell("kill -9 $$"))
        assert (status["reason"], "memory" in status["message"]) == ("Signaled", False)


class TestWarmRuns(cases(test_runs, WARM_CASES)):
    @pytest.fixture(scope="class")
    @classmethod
    def runs(cls, plain_class):
        # The pools' Pods share one uid, and so one count of processes.
        name = plain_class(resources={"default": {"processes": 256}})
        with namespace_of(test_runs.WarmNamespace, lambda: name) as space:
            yield space


SESSION_CASES = """
runs_go_in_order_and_share_files_and_variables a_run_returns_only_the_outputs_that_it_changed
a_timeout_ends_the_runs_processes_and_no_others no_zombies a_timeout_or_cancel_keeps_the_variables_where_it_can
the_caller_is_told_that_the_state_was_lost git_does_not_complain deleting_a_run_ends_its_code
"""


class TestSessions(cases(test_sessions, SESSION_CASES)):
    @pytest.fixture(scope="class")
    @classmethod
    def box(cls, plain_class):
        with test_sessions.InSession.temporary() as space:
            space.session("shared", language="dev", className=plain_class())
            yield space

    def test_storage_outlasts_a_suspension(self, space, plain_class, monkeypatch):
        start = space.session
        monkeypatch.setattr(space, "session", lambda **spec: start(className=plain_class(), **spec))
        test_sessions.test_a_session_with_storage_suspends_and_resumes_with_its_files(space)

    def test_a_memory_kill_costs_only_its_run(self, space, plain_class, kills_one_process):
        name = space.session(className=plain_class(), resources=SMALL)
        space.output(sessionName=name, code="open('kept', 'w').write('kept')")
        status = space.run(sessionName=name, code=HOG)
        assert (status["reason"], "256Mi" in status["message"]) == ("OutOfMemory", True), status
        if not kills_one_process:
            assert space.session_in(name, "Ended")["reason"] == "OutOfMemory"
            return
        assert status["stateLost"]
        with space.client() as client:
            session = client.get_session(name)
            killed = [session.run(HOG), session.exec(["python", "-c", HOG]), session.exec(f'python -c "{HOG}"; exit')]
            assert [each.reason for each in killed] == ["OutOfMemory"] * 3
            spared = session.exec(f'python -c "{HOG}"; cat kept')
            assert (spared.reason, spared.stdout, "resources.memory" in spared.message) == ("Completed", "kept", True)
            assert session.exec("kill -9 $$").reason == "Signaled"
        space.kubectl("delete", "pod", status["sandbox"]["podName"])
        assert space.session_in(name, "Ended")["reason"] == "SandboxLost"


ATTACHED_CASES = """
statements_share_variables_and_tracebacks_show_only_the_code exec_streams_both_ways_without_a_cap
attached_work_is_as_confined_as_a_run a_caller_that_leaves_takes_its_processes_along several_threads_at_once
files_and_folders_go_in_and_come_out a_transfer_that_fails_leaves_no_half_file
"""


class TestAttachedWork(cases(test_sdk, ATTACHED_CASES)):
    @pytest.fixture(scope="class")
    @classmethod
    def box(cls, plain_class, common):
        with common.client() as client, client.session(class_name=plain_class(), scratch="64Mi") as session:
            yield session


def test_cases_are_refused_where_the_pods_seccomp_profile_holds(common, plain_class):
    with common.client().session(class_name=plain_class(casesShareProc=True)) as box:
        for way in test_cases.WAYS.values():
            with pytest.raises(NotStartedError, match="refuses the namespaces"):
                way(box, "print(1)")


class TestCommandLine(cases(test_cli, "the_terminal_through_a_real_pty port_forward")):
    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, plain_class):
        with Namespace.temporary() as space:
            space.session("box", language="dev", className=plain_class(), network={"mode": "Loopback"})
            yield space


def test_the_doctor_objects_only_to_the_shared_kernel_and_a_reserved_port(space, plain_class):
    """containerd 1 keeps the ports below 1024 for root, and containerd 2 does not."""
    lowest_port = int(
        space.output(**shell("cat /proc/sys/net/ipv4/ip_unprivileged_port_start", className=plain_class()))
    )
    failed = test_doctor.failures(space, "--class", plain_class())
    assert ("enable_unprivileged_ports" in failed.pop("proxy", "")) == (lowest_port > 53)
    assert failed.keys() == {"class", "runtime"}
