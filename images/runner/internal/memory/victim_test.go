package memory

import (
	"slices"
	"testing"

	"sandboxrun.dev/runner/internal/process"
)

// holding makes a process of the job with that number, with its size in MiB. A higher number is a newer job.
func holding(pid int, job process.Lineage, mebibytes int64) member {
	return member{Info: process.Info{PID: pid, Group: pid, ResidentBytes: mebibytes << 20}, lineage: 1<<50 + job}
}

func quiet(interpreter member) member {
	interpreter.isQuiet = true
	return interpreter
}

func writing(writer member) member {
	writer.isWriting = true
	return writer
}

func TestWhoIsKilled(t *testing.T) {
	const kernel, none = 10, 0
	cell, first, second, terminal := &Job{pid: kernel, kind: Interpreter}, &Job{pid: 20}, &Job{pid: 30}, &Job{pid: 20, kind: Terminal}
	spare, makesChild := member{Info: process.Info{PID: 5, ResidentBytes: 3 << 20}}, holding(21, 2, 400)
	makesChild.Group = 20
	for name, row := range map[string]struct {
		members []member
		jobs    []*Job
		files   int64
		killed  []int
		// The first process of the job that is told.
		told int
	}{
		"the larger of two commands": {[]member{holding(20, 2, 300), holding(30, 3, 100)}, []*Job{first, second}, 0, []int{20}, 20},
		"many small children count together": {
			[]member{holding(20, 2, 1), holding(21, 2, 60), holding(22, 2, 60), holding(30, 3, 100)}, []*Job{first, second}, 0, []int{20, 21, 22}, 20,
		},
		"a command, and not the larger idle interpreter": {[]member{quiet(holding(kernel, 1, 300)), holding(20, 2, 100)}, []*Job{first}, 0, []int{20}, 20},
		"a command, and not the cell that waits for it": {
			[]member{quiet(holding(kernel, 3, 300)), holding(20, 2, 100)}, []*Job{first, cell}, 0, []int{20}, 20,
		},
		"the small command that tipped it over": {
			[]member{quiet(holding(kernel, 1, 400)), holding(20, 2, 30), holding(30, 3, 3)}, []*Job{first, second}, 0, []int{30}, 30,
		},
		"the cell that tipped it over, and not a small server": {
			[]member{quiet(holding(kernel, 3, 400)), holding(20, 2, 30)}, []*Job{first, cell}, 0, []int{kernel}, kernel,
		},
		"the idle interpreter, if there is no job": {[]member{spare, quiet(holding(kernel, 1, 400))}, nil, 0, []int{kernel}, none},
		"an interpreter whose thread grows":        {[]member{holding(kernel, 1, 350), holding(20, 2, 90)}, []*Job{first}, 0, []int{kernel}, none},
		"what an ended run left, without its interpreter": {
			[]member{quiet(holding(kernel, 1, 300)), holding(11, 1, 100)}, nil, 0, []int{11}, none,
		},
		"a cell's child, without its interpreter": {[]member{holding(kernel, 1, 300), holding(11, 1, 100)}, []*Job{cell}, 0, []int{11}, kernel},
		"a cell's interpreter, with its small helper": {
			[]member{holding(kernel, 1, 400), holding(11, 1, 20)}, []*Job{cell}, 0, []int{kernel, 11}, kernel,
		},
		"a terminal's command, and neither its shell nor its server": {
			[]member{holding(20, 2, 4), holding(21, 2, 400), holding(22, 2, 30)}, []*Job{terminal}, 0, []int{21}, none,
		},
		"all of a terminal that has no shell": {[]member{holding(20, 2, 4), makesChild}, []*Job{terminal}, 0, []int{20, 21}, 20},
		"the writer of files, and not a newer or larger job": {
			[]member{quiet(holding(kernel, 4, 90)), writing(holding(20, 2, 2)), holding(30, 3, 60)}, []*Job{first, second, cell}, 300, []int{20}, 20,
		},
		"the newest job, if none is seen writing": {[]member{holding(20, 2, 60), holding(30, 3, 2)}, []*Job{first, second}, 300, []int{30}, 30},
		"nobody": {[]member{spare}, nil, 400, nil, none},
	} {
		victim := chooseVictim(row.members, row.jobs, row.files<<20)
		var killed []int
		for _, each := range victim.members {
			killed = append(killed, each.PID)
		}
		told := none
		if victim.job != nil {
			told = victim.job.pid
		}
		if !slices.Equal(killed, row.killed) || told != row.told {
			t.Errorf("%s: killed %v and told %d", name, killed, told)
		}
	}
}

func TestUploadsFailOnlyOnceTheirFilesFillTheMemory(t *testing.T) {
	for name, row := range map[string]struct{ used, filesPerWrite, most int64 }{
		"with room": {100 << 20, 1 << 20, 200}, "to scratch": {430 << 20, 1 << 20, 22}, "to a claim": {470 << 20, 0, 200},
	} {
		reading := Reading{Limit: 512 << 20, Used: row.used}
		watch := &Watch{limit: reading.Limit, gauge: func(History) Reading { return reading }}
		var admitted int64
		for range 200 {
			if watch.AdmitUpload(1<<20) == nil {
				admitted, reading.Files, reading.Used = admitted+1, reading.Files+row.filesPerWrite, reading.Used+row.filesPerWrite
			}
		}
		if admitted > row.most || admitted < row.most-4 {
			t.Errorf("%s: %d MiB were admitted", name, admitted)
		}
	}
}
