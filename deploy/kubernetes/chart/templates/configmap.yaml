apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
data:
  config.toml: |
    {{- toToml .Values.config | trim | nindent 4 }}
