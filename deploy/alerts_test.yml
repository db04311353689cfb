# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy monitor raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="hardrace", instance="a"}', values: 1x30}
      - {series: 'hardrace_races{instance="a"}', values: 0x30}
      - {series: 'hardrace_lost_bytes_total{instance="a"}', values: 65536x30}
      - {series: 'hardrace_losses_total{instance="a"}', values: 1x30}
      - {series: 'hardrace_lag_seconds{instance="a"}', values: 1x20 90 90 1x8}
      - {series: 'hardrace_overhead_seconds_total{instance="a"}', values: 0+0.7x30}
      - {series: 'hardrace_budget_seconds_total{instance="a"}', values: 0+0.6x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 22m, exp_samples: []}
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'hardrace_races{instance="a"}', values: 0x9 2x20}
      - {series: 'hardrace_lost_bytes_total{instance="b"}', values: 0x19 65536x10}
      - {series: 'hardrace_losses_total{instance="c"}', values: 0x19 1x10}
      - {series: 'hardrace_lag_seconds{instance="d"}', values: 0+10x30}
      - {series: 'hardrace_overhead_seconds_total{instance="e"}', values: 0+3x30}
      - {series: 'hardrace_budget_seconds_total{instance="e"}', values: 0+0.6x30}
      - {series: 'up{job="hardrace", instance="f"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: HardraceRaceFound, eval_time: 9m, exp_alerts: []}
      - alertname: HardraceRaceFound
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Data races on a: 2. The monitor's report has their stacks."
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="HardraceRaceFound", instance="a"}', value: 1}
          - {labels: '{alertname="HardraceTraceLost", instance="b"}', value: 1}
          - {labels: '{alertname="HardraceTraceLost", instance="c"}', value: 1}
          - {labels: '{alertname="HardraceMonitorBehind", instance="d"}', value: 1}
          - {labels: '{alertname="HardraceOverBudget", instance="e"}', value: 1}
          - {labels: '{alertname="HardraceMonitorDown", instance="f"}', value: 1}
