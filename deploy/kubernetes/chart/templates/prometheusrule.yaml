{{- if include "netdrift.wants" (dict "root" . "kind" "PrometheusRule" "enabled" .Values.prometheusRule.enabled) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $packaged := "file:///usr/share/doc/netdrift/alerts.md" }}
  {{- $runbook := .Values.prometheusRule.runbookUrl | default $packaged }}
  {{- .Files.Get "files/alerts.yml" | replace $packaged $runbook | fromYaml | toYaml | nindent 2 }}
{{- end }}
