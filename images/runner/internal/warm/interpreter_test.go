package warm

import (
	"maps"
	"strings"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func TestWhichRunsAWaitingInterpreterCanServe(t *testing.T) {
	held := &Interpreter{
		command: []string{"python", "main.py"}, preloads: []string{"pandas.io"},
		workingDir: "/workspace", env: map[string]string{"HOME": "/home"},
	}
	if err := held.parseReport("memory 9\x00module random\x00module pyarrow\x00variable SEEN\x00cpu 5"); err != nil {
		t.Fatal(err)
	}
	for _, run := range []struct {
		command, folder, variable, file string
		served                          bool
	}{
		{served: true},
		{command: "python main.py a b", served: true},
		{command: "sh main.sh"},
		{command: "python"},
		{folder: "/tmp"},
		{variable: "API_TOKEN", served: true},
		{variable: "SEEN"},
		{variable: "HOME"},
		{variable: "PYTHONHASHSEED"},
		{variable: "OPENBLAS_CORETYPE"},
		{variable: "PANDAS_ANYTHING"},
		{file: "helper.py", served: true},
		{file: "random.csv", served: true},
		{file: "lib/random.py", served: true},
		{file: "random.py"},
		{file: "pyarrow/__init__.py"},
		{file: "matplotlibrc"},
	} {
		request := protocol.StartRequest{Command: held.command, WorkingDir: held.workingDir, Files: []protocol.InputFile{{Path: "/workspace/main.py"}}}
		env := maps.Clone(held.env)
		if run.command != "" {
			request.Command = strings.Fields(run.command)
		}
		if run.folder != "" {
			request.WorkingDir = run.folder
		}
		if run.variable != "" {
			env[run.variable] = "new"
		}
		if run.file != "" {
			request.Files = append(request.Files, protocol.InputFile{Path: "/workspace/" + run.file})
		}
		if held.CanServe(request, env) != run.served {
			t.Errorf("%+v", run)
		}
	}
}

func TestAReportThatBreaksOffIsAFailure(t *testing.T) {
	for _, report := range []string{"", "module a", "error import a: no"} {
		if new(Interpreter).parseReport(report) == nil {
			t.Errorf("%q", report)
		}
	}
}
