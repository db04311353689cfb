# Prometheus rules for `hardrace monitor --listen`, scraped as the job "hardrace".
groups:
  - name: hardrace
    rules:
      # It stays on until the race is suppressed or the monitor's findings are cleared.
      - alert: HardraceRaceFound
        expr: hardrace_races > 0
        labels:
          severity: warning
        annotations:
          summary: "Data races on {{ $labels.instance }}: {{ $value }}. The monitor's report has their stacks."

      - alert: HardraceTraceLost
        expr: increase(hardrace_lost_bytes_total[15m]) > 0 or increase(hardrace_losses_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Trace data was lost on {{ $labels.instance }}, so races may be missed."

      - alert: HardraceMonitorBehind
        expr: hardrace_lag_seconds > 60
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "The monitor on {{ $labels.instance }} does not keep up. Give it more CPU, or lower the budget."

      - alert: HardraceOverBudget
        expr: rate(hardrace_overhead_seconds_total[10m]) > 2 * rate(hardrace_budget_seconds_total[10m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Tracing on {{ $labels.instance }} costs over twice its budget."

      - alert: HardraceMonitorDown
        expr: up{job="hardrace"} == 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "The monitor on {{ $labels.instance }} does not answer."
