{{- include "meshplan.check" . -}}
{{- $tls := ne .Values.tls.mode "none" -}}
{{- $host := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
{{- $catalog := or .Values.calibration .Values.accelerators -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "meshplan.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "meshplan.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "meshplan.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- /* The server reads its catalog only at the start, so a change has to replace the Pods. */}}
      {{- $checksum := dict "checksum/catalog" (list .Values.calibration .Values.accelerators | toJson | sha256sum) }}
      {{- with merge (dict) (empty $catalog | ternary (dict) $checksum) (.Values.podAnnotations | default dict) }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: meshplan
          image: {{ include "meshplan.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - "--listen={{ $host }}:50051"
            - "--probe-listen={{ $host }}:50052"
            - "--metrics-listen={{ $host }}:9464"
            - "--no-reflection"
            - "--threads={{ int .Values.resources.cpus }}"
            - {{ printf "--memory-limit=%s" .Values.resources.memory | quote }}
            - "--drain-delay={{ int .Values.drain.delaySeconds }}"
            - "--drain-timeout={{ int .Values.drain.timeoutSeconds }}"
            {{- if $tls }}
            - "--tls-cert=/tls/tls.crt"
            - "--tls-key=/tls/tls.key"
            {{- else }}
            - "--allow-plaintext"
            {{- end }}
            {{- if eq .Values.tls.mode "mutual" }}
            - "--tls-client-ca=/tls/ca.crt"
            {{- end }}
            {{- if not .Values.compute }}
            - "--no-compute"
            {{- end }}
            {{- if .Values.calibration }}
            - "--calibration=/catalog/calibration.json"
            {{- end }}
            {{- range $name, $_ := .Values.accelerators }}
            - "--accelerator-file=/catalog/accelerator-{{ $name }}.json"
            {{- end }}
            {{- range $flag, $value := .Values.limits }}
            - {{ printf "--%s=%s" $flag (include "meshplan.text" $value) | quote }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: probes, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          # The kubelet has no client certificate, so probes have a port of their own.
          readinessProbe:
            grpc: {port: 50052, service: ""}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.resources }}
          resources:
            requests:
              cpu: {{ int .cpus | quote }}
              memory: {{ .memory | quote }}
            limits:
              {{- if .limitCpu }}
              cpu: {{ int .cpus | quote }}
              {{- end }}
              memory: {{ .memory | quote }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if or $tls $catalog }}
          volumeMounts:
            {{- if $tls }}
            # A subPath mount would never see a rotated Secret.
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $catalog }}
            - {name: catalog, mountPath: /catalog, readOnly: true}
            {{- end }}
      volumes:
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.secretName | default (include "meshplan.name" .) | quote }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- if $catalog }}
        - name: catalog
          configMap:
            name: {{ include "meshplan.name" . | quote }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          # Pods of the version that is leaving do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "meshplan.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
