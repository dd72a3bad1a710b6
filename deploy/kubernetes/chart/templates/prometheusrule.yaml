{{- if include "netdrift.wants" (dict "root" . "kind" "PrometheusRule" "enabled" .Values.prometheusRule.enabled) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $packaged := "file:///usr/share/doc/netdrift/alerts.md" }}
  {{- $runbook := .Values.prometheusRule.runbookUrl | default $packaged }}
  {{- $rules := .Files.Get "files/alerts.yml" | replace $packaged $runbook | fromYaml }}
  {{- /* The PodMonitor gives a pod's series these labels. Any other target keeps the plain command. */}}
  {{- $inPod := `{{ if eq $$labels.container "netdrift" }}` }}
  {{- $kubectl := "kubectl -n {{ $$labels.namespace }}" }}
  {{- $pod := printf "$$(%s get pod -l app.kubernetes.io/name={{ $$labels.job }} --field-selector spec.nodeName={{ $$labels.instance }} -o name)" $kubectl }}
  {{- $commands := dict
      "Run `(netdrift [^`]*)` there" (printf "%s exec %s -c netdrift -- ${1}" $kubectl $pod)
      "Run `journalctl -u netdrift` there" (printf "%s logs %s -c netdrift" $kubectl $pod)
      "Run `netdrift status` on its console" "kubectl describe node {{ $$labels.instance }}" }}
  {{- range $rules.groups }}
  {{- range .rules }}
  {{- with $annotations := .annotations }}
  {{- range $plain, $command := $commands }}
  {{- $either := printf "%sRun `%s`{{ else }}${0}{{ end }}" $inPod $command }}
  {{- $_ := set $annotations "description" (regexReplaceAll $plain $annotations.description $either) }}
  {{- end }}
  {{- end }}
  {{- /* An AlertmanagerConfig sees only the alerts of its namespace, and these have no node to give them one. */}}
  {{- if regexMatch "^Netdrift(Absent|Floating(NoHolder|MultipleHolders|Moving))$" (.alert | default "") }}
  {{- $_ := set .labels "namespace" $.Release.Namespace }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- toYaml $rules | nindent 2 }}
{{- end }}
