name: Test on kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CLUSTER: kind
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends promtool
      - name: Allow the user namespace in which the runner's tests start processes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
      - name: Show the cluster
        if: failure()
        run: |
          eval "$(make -s env)"
          kubectl get pods,sandboxruns --all-namespaces --output wide
          kubectl --namespace sandboxrun-system logs --selector app.kubernetes.io/name=sandboxrun-operator --tail 200
