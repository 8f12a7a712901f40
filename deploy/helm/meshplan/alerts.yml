# A plain Prometheus rule file; docs/runbook.md has an entry for each alert.
# The chart narrows each job="meshplan" to its own release.
groups:
  - name: meshplan
    rules:
      - alert: MeshplanDown
        expr: max by (namespace, service) (up{job="meshplan"}) == 0 or absent(up{job="meshplan"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of meshplan can be scraped.

      - alert: MeshplanReplicaDown
        expr: up{job="meshplan"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: MeshplanRestarting
        expr: changes(process_start_time_seconds{job="meshplan"}[30m]) >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      - alert: MeshplanInternalErrors
        expr: |
          sum by (namespace, service, grpc_method) (
            increase(grpc_server_handled_total{job="meshplan", grpc_code=~"Internal|Unknown|DataLoss"}[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.grpc_method }} fails through a fault of the server."

      - alert: MeshplanOverloaded
        expr: |
          sum by (namespace, service) (rate(meshplan_refusals_total{job="meshplan", reason=~"queue_full|memory_full"}[5m]))
            / sum by (namespace, service) (rate(grpc_server_started_total{job="meshplan"}[5m]))
            > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of calls are refused as busy.

      # Only methods that do little more than read their request.
      - alert: MeshplanSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, service, le) (
            rate(grpc_server_handling_seconds_bucket{job="meshplan", grpc_method=~"ValidateLayout|UnifyNames"}[5m])
          )) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Small queries take more than 100 ms at p99.

      # By method, so that many small calls cannot hide late plans. A stream gets
      # this status for its own client's silence too.
      - alert: MeshplanDeadlinesMissed
        expr: |
          sum by (namespace, service, grpc_method) (
            rate(grpc_server_handled_total{job="meshplan", grpc_type="unary", grpc_code="DeadlineExceeded"}[10m])
          ) / sum by (namespace, service, grpc_method) (
            rate(grpc_server_handled_total{job="meshplan"}[10m])
          ) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of {{ $labels.grpc_method }} calls miss their deadline."

      - alert: MeshplanMemoryHigh
        expr: process_resident_memory_bytes{job="meshplan"} / meshplan_memory_limit_bytes{job="meshplan"} > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds more than 90% of its memory limit."

      - alert: MeshplanCertificateExpiring
        expr: meshplan_tls_certificate_expiry_seconds{job="meshplan"} - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 7 days."

      - alert: MeshplanCertificateReloadFailing
        expr: meshplan_tls_reload_failing{job="meshplan"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has broken TLS files; a new Pod would not start."
