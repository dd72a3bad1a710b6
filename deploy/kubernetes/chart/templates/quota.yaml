{{- if and (hasPrefix "system-" (toString .Values.priorityClassName)) (ne .Release.Namespace "kube-system") }}
# Outside kube-system, GKE admits this priority class only under a quota that names it.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
