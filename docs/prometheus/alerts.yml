groups:
  - name: bulkhead
    rules:
      - alert: BulkheadRejecting
        # A key at its own limit is one tenant's problem, and a closed pool is shutting down.
        expr: |
          sum without (reason) (rate(bulkhead_rejected_total{reason!~"key_full|closed"}[5m]))
            / (sum without (reason) (rate(bulkhead_rejected_total[5m])) + rate(bulkhead_admitted_total[5m]))
            > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} rejects over 1% of its calls. Check its dependency before you raise max."

      - alert: BulkheadStuck
        expr: bulkhead_in_use >= bulkhead_limit and bulkhead_in_use > 0 and rate(bulkhead_admitted_total[5m]) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Pool {{ $labels.pool }} is full and no call finishes. Its calls need a timeout."

      - alert: BulkheadUnconfigured
        expr: rate(bulkhead_rejected_total{reason="unconfigured"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "Pool {{ $labels.pool }} rejects every call for want of settings. bulkhead_core::check() names the cause."

      - alert: BulkheadWouldReject
        expr: |
          rate(bulkhead_would_reject_total[5m])
            / (rate(bulkhead_would_reject_total[5m]) + rate(bulkhead_admitted_total[5m]))
            > 0.01
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Pool {{ $labels.pool }} would reject over 1% of its calls if it were enforced."
