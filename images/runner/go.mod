module sandboxrun.dev/runner

go 1.25
