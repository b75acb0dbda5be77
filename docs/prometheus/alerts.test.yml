rule_files:
  - alerts.yml

tests:
  - name: only sustained rejections that are not one key's raise an alert
    interval: 1m
    input_series:
      - { series: 'bulkhead_admitted_total{pool="busy"}', values: 0+900x20 }
      - { series: 'bulkhead_rejected_total{pool="busy",reason="full"}', values: 0+100x20 }
      - { series: 'bulkhead_admitted_total{pool="calm"}', values: 0+999x20 }
      - { series: 'bulkhead_rejected_total{pool="calm",reason="full"}', values: 0+1x20 }
      - { series: 'bulkhead_rejected_total{pool="calm",reason="key_full"}', values: 0+500x20 }
    alert_rule_test:
      - { alertname: BulkheadRejecting, eval_time: 3m, exp_alerts: [] }
      - alertname: BulkheadRejecting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pool: busy, severity: warning }
            exp_annotations:
              summary: "Pool busy rejects over 1% of its calls. Check its dependency before you raise max."

  - name: a full pool is stuck only if nothing is admitted
    interval: 1m
    input_series:
      - { series: 'bulkhead_limit{pool="hung"}', values: 2x20 }
      - { series: 'bulkhead_in_use{pool="hung"}', values: 2x20 }
      - { series: 'bulkhead_admitted_total{pool="hung"}', values: 7x20 }
      - { series: 'bulkhead_limit{pool="busy"}', values: 2x20 }
      - { series: 'bulkhead_in_use{pool="busy"}', values: 2x20 }
      - { series: 'bulkhead_admitted_total{pool="busy"}', values: 0+9x20 }
      - { series: 'bulkhead_limit{pool="off"}', values: 0x20 }
      - { series: 'bulkhead_in_use{pool="off"}', values: 0x20 }
      - { series: 'bulkhead_admitted_total{pool="off"}', values: 0x20 }
    alert_rule_test:
      - { alertname: BulkheadStuck, eval_time: 3m, exp_alerts: [] }
      - alertname: BulkheadStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pool: hung, severity: critical }
            exp_annotations:
              summary: "Pool hung is full and no call finishes. Its calls need a timeout."

  - name: one unconfigured call is enough
    interval: 1m
    input_series:
      - { series: 'bulkhead_rejected_total{pool="emial",reason="unconfigured"}', values: 0 0 0 1 1 }
    alert_rule_test:
      - { alertname: BulkheadUnconfigured, eval_time: 2m, exp_alerts: [] }
      - alertname: BulkheadUnconfigured
        eval_time: 4m
        exp_alerts:
          - exp_labels: { pool: emial, severity: critical, reason: unconfigured }
            exp_annotations:
              summary: "Pool emial rejects every call for want of settings. bulkhead_core::check() names the cause."

  - name: a limit on trial that is too small is pointed out
    interval: 1m
    input_series:
      - { series: 'bulkhead_admitted_total{pool="small"}', values: 0+90x30 }
      - { series: 'bulkhead_would_reject_total{pool="small"}', values: 0+10x30 }
      - { series: 'bulkhead_admitted_total{pool="ample"}', values: 0+999x30 }
      - { series: 'bulkhead_would_reject_total{pool="ample"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: BulkheadWouldReject, eval_time: 10m, exp_alerts: [] }
      - alertname: BulkheadWouldReject
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pool: small, severity: info }
            exp_annotations:
              summary: "Pool small would reject over 1% of its calls if it were enforced."
