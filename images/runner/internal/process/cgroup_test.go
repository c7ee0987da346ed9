package process

import (
	"fmt"
	"testing"
	"testing/fstest"

	"sandboxrun.dev/runner/internal/protocol"
)

const (
	version1 = "oom_kill_disable 0\nunder_oom 0\noom_kill %d\n"
	version2 = "low 0\nhigh 0\nmax 31\noom 9\noom_kill %d\noom_group_kill 0\n"
)

func TestOnlyAKillDuringTheJobMarksItsResult(t *testing.T) {
	layouts := []struct{ name, memberships, file, format string }{
		{"v2 in a namespace", "0::/\n", "memory.events", version2},
		{"v2 in a Kata guest", "0::/system.slice/a:b.scope\n", "system.slice/a:b.scope/memory.events", version2},
		{"v1 with its own cgroup mounted", "5:cpu,cpuacct:/pod/a\n4:memory:/pod/a\n", "memory/memory.oom_control", version1},
		{"v1 beside an empty v2", "0::/\n4:memory:/pod/a\n", "memory/pod/a/memory.oom_control", version1},
	}
	for _, layout := range layouts {
		counter := &fstest.MapFile{Data: fmt.Appendf(nil, layout.format, 3)}
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(layout.memberships)}}
		// The count of the hierarchy's top, which is not the container's where the whole hierarchy shows.
		root["sys/fs/cgroup/memory/memory.oom_control"] = &fstest.MapFile{Data: fmt.Appendf(nil, version1, 0)}
		root["sys/fs/cgroup/"+layout.file] = counter
		kills := FindCgroup(root)
		for _, job := range []struct {
			count  int
			marked bool
		}{{3, false}, {4, true}, {4, false}} {
			ending := kills.WatchKills(func() protocol.Result {
				counter.Data = fmt.Appendf(nil, layout.format, job.count)
				return protocol.Result{Outcome: protocol.Signaled}
			})
			if ending.MemoryKill != job.marked || ending.Outcome != protocol.Signaled {
				t.Errorf("%s, at a count of %d: %+v", layout.name, job.count, ending)
			}
		}
	}
}

func TestWithoutACountNoKillIsMadeUp(t *testing.T) {
	memberships := &fstest.MapFile{Data: []byte("odd\n4:memory:/\n0::/\n")}
	for name, root := range map[string]fstest.MapFS{
		"no cgroups":      {},
		"nothing mounted": {"proc/self/cgroup": memberships},
		"an old kernel": {
			"proc/self/cgroup":                        memberships,
			"sys/fs/cgroup/memory/memory.oom_control": {Data: []byte("oom_kill_disable 1\n")},
		},
	} {
		kills := FindCgroup(root)
		if kills.file != "" || kills.WatchKills(func() protocol.Result { return protocol.Result{} }).MemoryKill {
			t.Errorf("%s: found %q", name, kills.file)
		}
	}
}
