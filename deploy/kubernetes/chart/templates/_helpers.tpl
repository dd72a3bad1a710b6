{{- /* Each release has its own objects and pods, so that each node pool can have one. */ -}}
{{- define "netdrift.name" -}}
{{- if contains "netdrift" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-netdrift{{ end }}
{{- end }}

{{- define "netdrift.label" -}}
app.kubernetes.io/name: {{ include "netdrift.name" . }}
{{- end }}

{{- define "netdrift.metadata" -}}
name: {{ include "netdrift.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{ include "netdrift.label" . }}
{{- end }}

{{- /* The config as YAML, with a folder for the plugins that it requires. */ -}}
{{- define "netdrift.config" -}}
{{- $config := deepCopy .Values.config }}
{{- with $config.require }}
{{- if and .cni_plugins (not .cni_paths) }}{{ $_ := set . "cni_paths" (list "/opt/cni/bin") }}{{ end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "netdrift.image" -}}
image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{- /* These give text for yes, and nothing for no. */ -}}
{{- define "netdrift.usesApi" -}}
{{- if kindIs "map" .Values.config.kubernetes }}yes{{ end }}
{{- end }}

{{- define "netdrift.publishes" -}}
{{- if include "netdrift.usesApi" . }}{{ if .Values.config.kubernetes.publish }}yes{{ end }}{{ end }}
{{- end }}

{{- define "netdrift.wants" -}}
{{- $enabled := toString .enabled }}
{{- if not (has $enabled (list "true" "false" "auto")) }}
{{- fail (printf "`enabled` for the %s is true, false or auto, and not `%s`" .kind $enabled) }}
{{- end }}
{{- $known := .root.Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" .kind) }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $known) }}yes{{ end }}
{{- end }}
