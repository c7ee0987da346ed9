package memory

import (
	"cmp"
	"maps"
	"slices"

	"sandboxrun.dev/runner/internal/process"
)

// Less than this is no sign of who caused an overrun.
const leastTellingBytes = 16 << 20

// member is a process of the code.
type member struct {
	process.Info
	lineage process.Lineage
	// isQuiet is true of an interpreter that has hardly grown since its last run ended. Its variables did not cause
	// the overrun, however large they are.
	isQuiet bool
	// isWriting is true if it has a file open that was written a moment ago.
	isWriting bool
}

// suspect is all processes of one job, whether that job still runs or has left them behind.
type suspect struct {
	job     *Job // nil if the job has ended
	members []member
	// files is the recent growth of the sandbox's files, if this job is taken for their writer.
	files int64
}

func residentBytes(members []member) (sum int64) {
	for _, each := range members {
		sum += each.ResidentBytes
	}
	return sum
}

func where(members []member, keep func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(members), func(each member) bool { return !keep(each) })
}

func (s suspect) isSpare() bool { return s.job == nil && !s.members[0].lineage.IsMarked() }

func (s suspect) weight() int64 {
	if s.isSpare() {
		// A template and its forks each show the pages that they share.
		return s.files + slices.MaxFunc(s.members, func(a, b member) int { return cmp.Compare(a.ResidentBytes, b.ResidentBytes) }).ResidentBytes
	}
	return s.files + residentBytes(where(s.members, func(each member) bool { return !each.isQuiet }))
}

// groupByJob returns the suspects, the newest first, and apart from them the quiet interpreters that serve no run.
func groupByJob(members []member, jobs []*Job) (suspects []*suspect, idle []member) {
	byLineage := map[process.Lineage]*suspect{}
	for _, each := range members {
		index := slices.IndexFunc(jobs, func(running *Job) bool {
			return running.pid == each.PID || (running.mark.IsMarked() && running.mark == each.lineage)
		})
		if each.isQuiet && index < 0 {
			idle = append(idle, each)
			continue
		}
		// Processes that no job of a session has marked count as the oldest.
		mark := each.lineage
		if !mark.IsMarked() {
			mark = 0
		}
		found := cmp.Or(byLineage[mark], &suspect{})
		if found.members = append(found.members, each); index >= 0 {
			found.job = jobs[index]
		}
		byLineage[mark] = found
	}
	for _, mark := range slices.Backward(slices.Sorted(maps.Keys(byLineage))) {
		suspects = append(suspects, byLineage[mark])
	}
	return suspects, idle
}

// chooseVictim picks the job that holds most, and of its processes those that must die. Without a victim, the suspect
// has no members.
func chooseVictim(members []member, jobs []*Job, filesGrowth int64) suspect {
	suspects, idle := groupByJob(members, jobs)
	if len(suspects) == 0 || (suspects[0].isSpare() && suspects[0].weight() < leastTellingBytes) {
		return suspect{members: idle}
	}
	// A writer may be between two files. The newest job is then the best guess.
	writer := slices.IndexFunc(suspects, func(s *suspect) bool {
		return slices.ContainsFunc(s.members, func(each member) bool { return each.isWriting })
	})
	suspects[max(writer, 0)].files = filesGrowth
	chosen := slices.MaxFunc(suspects, func(a, b *suspect) int { return cmp.Compare(a.weight(), b.weight()) })
	quietBytes := residentBytes(where(members, func(each member) bool { return each.isQuiet }))
	if chosen.weight() < max(leastTellingBytes, quietBytes/8) {
		// The memory was all but full, and the newest job has tipped it over.
		chosen = suspects[0]
	}
	return chosen.sparingItsHost()
}

// sparingItsHost leaves an interpreter or a terminal's shell alive, if what it has started is the trouble.
func (s suspect) sparingItsHost() suspect {
	if s.job == nil || s.job.kind == Command {
		return s
	}
	started := where(s.members, func(each member) bool { return each.PID != s.job.pid })
	if s.job.kind == Terminal {
		started = heaviestGroup(s.members, s.files)
	}
	host := where(s.members, func(each member) bool { return each.PID == s.job.pid })
	// A cell's small helper is not the trouble when the interpreter itself is many times its size.
	isSmall := residentBytes(started)+s.files < max(leastTellingBytes, residentBytes(host)/8)
	if len(started) == 0 || len(host) == 0 || isSmall || host[0].isWriting || slices.Contains(started, host[0]) {
		return s
	}
	if s.members = started; s.job.kind == Terminal {
		// The shell says that its command was killed, and goes on.
		s.job = nil
	}
	return s
}

// heaviestGroup picks one process group. An interactive shell gives each of its commands one.
func heaviestGroup(members []member, files int64) (heaviest []member) {
	var most int64
	for _, each := range members {
		group := where(members, func(other member) bool { return other.Group == each.Group })
		weight := residentBytes(group)
		if each.isWriting {
			weight += files
		}
		if weight > most {
			heaviest, most = group, weight
		}
	}
	return heaviest
}
