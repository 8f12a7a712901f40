# For `promtool test rules`. A case without exp_alerts expects silence.
rule_files: [../../deploy/helm/meshplan/alerts.yml]
evaluation_interval: 1m
tests:
  - name: one replica goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="meshplan", namespace="n", instance="a"}', values: 0x30}
      - {series: 'up{job="meshplan", namespace="n", instance="b"}', values: 1x14 0x15}
    alert_rule_test:
      - {alertname: MeshplanReplicaDown, eval_time: 9m}
      - alertname: MeshplanReplicaDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: meshplan, namespace: "n", instance: a}
            exp_annotations: {summary: a cannot be scraped.}
      - {alertname: MeshplanDown, eval_time: 16m}
      - alertname: MeshplanDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n"}
            exp_annotations: {summary: No replica of meshplan can be scraped.}

  - name: no target is left
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - alertname: MeshplanDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: meshplan}
            exp_annotations: {summary: No replica of meshplan can be scraped.}

  - name: one restart is tolerated, two are not
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="meshplan", instance="a"}', values: 1x4 2x4 3x4}
    alert_rule_test:
      - {alertname: MeshplanRestarting, eval_time: 9m}
      - alertname: MeshplanRestarting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: meshplan, instance: a}
            exp_annotations: {summary: a keeps restarting.}

  - name: callers' mistakes do not count, and one internal error does
    interval: 1m
    input_series:
      - series: 'grpc_server_handled_total{job="meshplan", grpc_method="ListGroups", grpc_code="InvalidArgument"}'
        values: 0+100x20
      - series: 'grpc_server_handled_total{job="meshplan", grpc_method="ListGroups", grpc_code="Internal"}'
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: MeshplanInternalErrors, eval_time: 9m}
      - alertname: MeshplanInternalErrors
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, grpc_method: ListGroups}
            exp_annotations: {summary: ListGroups fails through a fault of the server.}

  - name: 4% busy, then 6%; calls past a limit do not count
    interval: 1m
    input_series:
      - {series: 'grpc_server_started_total{job="meshplan"}', values: 0+100x40}
      - {series: 'meshplan_refusals_total{job="meshplan", reason="limit"}', values: 0+50x40}
      - {series: 'meshplan_refusals_total{job="meshplan", reason="queue_full"}', values: 0+4x40}
      - {series: 'meshplan_refusals_total{job="meshplan", reason="memory_full"}', values: 0x20 2+2x19}
    alert_rule_test:
      - {alertname: MeshplanOverloaded, eval_time: 20m}
      - alertname: MeshplanOverloaded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: More than 5% of calls are refused as busy.}

  - name: heavy methods may be slow, and small ones may not
    interval: 1m
    input_series:
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="AssignBlocks", le="0.1"}', values: 0x40}
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="AssignBlocks", le="1"}', values: 0+100x40}
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="AssignBlocks", le="+Inf"}', values: 0+100x40}
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="ValidateLayout", le="0.1"}', values: 0+100x20 2095+95x19}
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="ValidateLayout", le="1"}', values: 0+100x40}
      - {series: 'grpc_server_handling_seconds_bucket{job="meshplan", grpc_method="ValidateLayout", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: MeshplanSlow, eval_time: 20m}
      - alertname: MeshplanSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Small queries take more than 100 ms at p99.}

  - name: one late plan is tolerated, and 5% are not, however many other calls succeed
    interval: 1m
    input_series:
      - series: 'grpc_server_handled_total{job="meshplan", grpc_type="unary", grpc_method="ListGroups", grpc_code="OK"}'
        values: 0+10000x60
      - series: 'grpc_server_handled_total{job="meshplan", grpc_type="unary", grpc_method="PlanJob", grpc_code="OK"}'
        values: 0+1x29 49+19x30
      - series: 'grpc_server_handled_total{job="meshplan", grpc_type="unary", grpc_method="PlanJob", grpc_code="DeadlineExceeded"}'
        values: 0x4 1x24 2+1x30
      - series: 'grpc_server_handled_total{job="meshplan", grpc_type="bidi_stream", grpc_method="StreamSelectAndScatter", grpc_code="DeadlineExceeded"}'
        values: 0+1x60
    alert_rule_test:
      - {alertname: MeshplanDeadlinesMissed, eval_time: 12m}
      - {alertname: MeshplanDeadlinesMissed, eval_time: 25m}
      - alertname: MeshplanDeadlinesMissed
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, grpc_method: PlanJob}
            exp_annotations: {summary: More than 1% of PlanJob calls miss their deadline.}

  - name: memory at 89%, then 91%
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="meshplan", instance="a"}', values: 89x9 91x10}
      - {series: 'meshplan_memory_limit_bytes{job="meshplan", instance="a"}', values: 100x20}
    alert_rule_test:
      - {alertname: MeshplanMemoryHigh, eval_time: 14m}
      - alertname: MeshplanMemoryHigh
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: meshplan, instance: a}
            exp_annotations: {summary: a holds more than 90% of its memory limit.}

  - name: a certificate with 7 days and 10 minutes left, and a rotation that breaks twice
    interval: 1m
    input_series:
      - {series: 'meshplan_tls_certificate_expiry_seconds{job="meshplan", instance="a"}', values: 605400x30}
      - {series: 'meshplan_tls_reload_failing{job="meshplan", instance="a"}', values: 1x2 0x6 1x20}
    alert_rule_test:
      - {alertname: MeshplanCertificateExpiring, eval_time: 19m}
      - alertname: MeshplanCertificateExpiring
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: meshplan, instance: a}
            exp_annotations: {summary: The certificate of a expires within 7 days.}
      - {alertname: MeshplanCertificateReloadFailing, eval_time: 14m}
      - alertname: MeshplanCertificateReloadFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: meshplan, instance: a}
            exp_annotations: {summary: a has broken TLS files; a new Pod would not start.}
