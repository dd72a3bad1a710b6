{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    # The node's own network is what it watches.
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
