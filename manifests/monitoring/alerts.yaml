# docs/runbook.md has a section for each alert.
groups:
  - name: sandboxrun
    rules:
      - alert: SandboxRunNoLeader
        expr: >-
          (max by (lease) (max_over_time(sandboxrun_leader[1h])) unless on (lease) sandboxrun_leader == 1)
          or absent(sandboxrun_leader)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No operator leads, so no run starts or ends."}
      - alert: SandboxRunIsolationUnverified
        expr: sum(increase(sandboxrun_failed_proofs_total[10m])) > 0
        labels: {severity: critical}
        annotations: {summary: "Sandboxes could not prove their isolation, and their code was not started."}
      - alert: SandboxRunSandboxesFailing
        expr: >-
          sum(increase(sandboxrun_runs_total{reason=~"SandboxLost|StartFailed|StartTimedOut"}[15m])) > 5
          > 0.05 * sum(increase(sandboxrun_runs_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: More than one run in twenty loses its sandbox or never gets one.}
      - alert: SandboxRunQueueStuck
        expr: max(sandboxrun_oldest_queued_run_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A run has waited for over ten minutes.}
      - alert: SandboxRunPoolEmpty
        expr: sum by (namespace) (sandboxrun_pool_ready_pods) == 0 and sum by (namespace) (sandboxrun_pool_wanted_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The pools of {{ $labels.namespace }} have no Pod ready."}
      - alert: SandboxRunClassNotReady
        expr: max(sandboxrun_unready_classes) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A SandboxClass rejects every run.}
      - alert: SandboxRunApiErrors
        expr: >-
          sum(rate(sandboxrun_api_requests_total{code=~"0|429|5.."}[5m]))
          > 0.05 * sum(rate(sandboxrun_api_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The API server fails or throttles more than one of the operator's calls in twenty.}
      - alert: SandboxRunManyStoredRuns
        expr: sum(sandboxrun_stored_runs) > 10000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Stored runs may fill etcd.}
      - alert: SandboxRunProxyFailing
        expr: >-
          sum(increase(sandboxrun_proxy_connections_total{outcome="error"}[10m])) > 5
          > 0.01 * sum(increase(sandboxrun_proxy_connections_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The proxy denies connections because it cannot decide on them.}
      - alert: SandboxRunGatewayFailing
        expr: >-
          sum(increase(sandboxrun_gateway_requests_total{code=~"500|503"}[10m])) > 5
          > 0.01 * sum(increase(sandboxrun_gateway_requests_total[10m]))
          or max(sandboxrun_gateway_keys_age_seconds) > 10
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The gateway fails requests, or cannot read its keys."}
      - alert: SandboxRunGatewayFull
        expr: sum(increase(sandboxrun_gateway_refused_connections_total[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A replica of the gateway turns connections away.}
