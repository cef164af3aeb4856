rule_files: [../tenure/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster, with a blind standby and a dry run, is quiet
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="tenure-controller",pod="a"}', values: '1x400'}
      - {series: 'leader_election_master_status{name="tenure-controller",pod="b"}', values: '0x400'}
      - {series: 'tenure_monitor_blind{pod="a"}', values: '0x400'}
      - {series: 'tenure_monitor_blind{pod="b"}', values: '1x400'}
      - {series: 'tenure_fence_held{brake="DryRun"}', values: '1x400'}
      - {series: 'tenure_fence_unprotected_nodes{policy="db"}', values: '0x400'}
      - {series: 'tenure_fences_total{method="Switched"}', values: '3x400'}
    promql_expr_test:
      - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 390m, exp_samples: []}
  - name: every alert can fire
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="tenure-controller"}', values: '0x400'}
      - {series: 'leader_election_master_status{name="another"}', values: '1x400'}
      - {series: 'tenure_monitor_blind', values: '1x400'}
      - {series: 'tenure_fence_needs_attention{reason="NotFenced"}', values: '1x400'}
      - {series: 'tenure_fence_held{brake="TooManySuspects"}', values: '2x400'}
      - {series: 'tenure_fence_unprotected_nodes{policy="db"}', values: '1x400'}
      - {series: 'tenure_fence_troubled_outlets{device="bmc"}', values: '1x400'}
      - {series: 'tenure_fences_total{method="Switched"}', values: '0x385 1x15'}
      - {series: 'tenure_evacuation_nodes{evacuation="zone-a"}', values: '3x400'}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 390m
        exp_samples:
          - {labels: '{alertname="TenureNoLeader"}', value: 1}
          - {labels: '{alertname="TenureFenceNeedsAttention"}', value: 1}
          - {labels: '{alertname="TenureFenceHeld"}', value: 1}
          - {labels: '{alertname="TenureBlind"}', value: 1}
          - {labels: '{alertname="TenureNodesUnprotected"}', value: 1}
          - {labels: '{alertname="TenureOutletsTroubled"}', value: 1}
          - {labels: '{alertname="TenureNodeFenced"}', value: 1}
          - {labels: '{alertname="TenureLongEvacuation"}', value: 1}
