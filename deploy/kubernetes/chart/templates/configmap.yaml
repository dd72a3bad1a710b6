apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
data:
  config.toml: |
    {{- include "netdrift.config" . | fromYaml | toToml | trim | nindent 4 }}
