package main

import (
	"maps"
	"strings"
	"testing"
)

func TestWhichRunsAWaitingInterpreterCanServe(t *testing.T) {
	held := &interpreter{
		command: []string{"python", "main.py"}, preloads: []string{"pandas.io"},
		workingDir: "/workspace", env: map[string]string{"HOME": "/home"},
	}
	if err := held.learn("memory 9\x00module random\x00module pyarrow\x00variable SEEN\x00cpu 5"); err != nil {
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
		request := startRequest{Command: held.command, WorkingDir: held.workingDir, Files: []inputFile{{Path: "/workspace/main.py"}}}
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
			request.Files = append(request.Files, inputFile{Path: "/workspace/" + run.file})
		}
		if held.canServe(request, env) != run.served {
			t.Errorf("%+v", run)
		}
	}
}

func TestAReportThatBreaksOffIsAFailure(t *testing.T) {
	for _, report := range []string{"", "module a", "error import a: no"} {
		if new(interpreter).learn(report) == nil {
			t.Errorf("%q", report)
		}
	}
}
