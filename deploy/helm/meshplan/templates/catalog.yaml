{{- if or .Values.calibration .Values.accelerators -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "meshplan.metadata" . | nindent 2 }}
data:
  {{- with .Values.calibration }}
  calibration.json: {{ toJson . }}
  {{- end }}
  {{- range $name, $text := .Values.accelerators }}
  accelerator-{{ $name }}.json: {{ toJson $text }}
  {{- end }}
{{- end }}
