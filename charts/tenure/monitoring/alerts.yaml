groups:
  - name: tenure
    rules:
      - alert: TenureNoLeader
        expr: absent(leader_election_master_status{name="tenure-controller"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Tenure controller leads, so no node is fenced."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurenoleader
      - alert: TenureFenceNeedsAttention
        expr: sum by (reason) (tenure_fence_needs_attention) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A fence needs a person: {{ $labels.reason }}."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurefenceneedsattention
      - alert: TenureFenceHeld
        expr: sum by (brake) (tenure_fence_held{brake!~"DryRun|NothingToMove|OptedOut|Paused|RebootGrace|AwaitingKdumpNotice|CrashDump|PowerAfter"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The brake {{ $labels.brake }} holds a fence, so a silent node keeps its work."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurefenceheld
      - alert: TenureBlind
        expr: min(tenure_monitor_blind) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No Tenure controller can prove that it sees the heartbeats, so no node is fenced."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenureblind
      - alert: TenureNodesUnprotected
        expr: sum by (policy) (tenure_fence_unprotected_nodes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The policy {{ $labels.policy }} could not fence {{ $value }} of its nodes."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurenodesunprotected
      - alert: TenureOutletsTroubled
        expr: sum by (device) (tenure_fence_troubled_outlets) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The device {{ $labels.device }} has {{ $value }} outlets that cannot be read or trusted."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenureoutletstroubled
      - alert: TenureNodeFenced
        expr: sum by (method) (increase(tenure_fences_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A node was fenced ({{ $labels.method }})."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurenodefenced
      - alert: TenureLongEvacuation
        expr: max by (evacuation) (tenure_evacuation_nodes) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "The evacuation {{ $labels.evacuation }} has been in force for six hours."
          runbook_url: https://github.com/tenure/tenure/blob/main/docs/metrics.md#tenurelongevacuation
