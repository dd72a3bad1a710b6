{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "netdrift.name" . }}-dashboards
  namespace: {{ .Release.Namespace }}
  labels:
    {{ include "netdrift.label" . }}
    {{- with .Values.dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- range $path, $_ := .Files.Glob "files/*.json" }}
  netdrift-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
