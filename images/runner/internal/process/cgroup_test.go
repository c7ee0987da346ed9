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

func TestFreeMemoryUnderEachKindOfKernel(t *testing.T) {
	const small, large = "MemTotal: 524288 kB\nMemAvailable: 409600 kB\n", "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\n"
	for name, row := range map[string]struct {
		files       map[string]string
		free, limit int64
	}{
		"nothing is known": {map[string]string{}, 0, 0},
		"cgroup v2": {map[string]string{
			"proc/meminfo": large, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.events": "oom_kill 0\n",
			"sys/fs/cgroup/memory.max": "268435456\n", "sys/fs/cgroup/memory.stat": "anon 10485760\nfile 99999999\nshmem 1048576\n",
		}, 245, 256},
		"cgroup v1": {map[string]string{
			"proc/meminfo": large, "proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.oom_control": "oom_kill 0\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "268435456\n", "sys/fs/cgroup/memory/memory.stat": "rss 10485760\n",
		}, 246, 256},
		"a guest whose cgroup has no limit": {map[string]string{
			"proc/meminfo": small, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.events": "oom_kill 0\n",
			"sys/fs/cgroup/memory.max": "max\n",
		}, 400, 512},
	} {
		root := fstest.MapFS{}
		for path, text := range row.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if free, limit := FindCgroup(root).FreeMemory(); limit != row.limit<<20 || (limit > 0 && free != row.free<<20) {
			t.Errorf("%s: %d of %d MiB", name, free>>20, limit>>20)
		}
	}
}
