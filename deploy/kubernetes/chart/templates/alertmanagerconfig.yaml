{{- /* This is files/alertmanager.yml in the Prometheus Operator's form, with the receivers of the values. */ -}}
{{- define "netdrift.matchers" -}}
{{- range . }}
{{- $parts := regexSplit " " . 3 }}
- {{ dict "name" (first $parts) "matchType" (index $parts 1) "value" (last $parts | trimAll `"`) | toJson }}
{{- end }}
{{- end }}

{{- define "netdrift.route" -}}
receiver: {{ .receiver }}
matchers: {{ include "netdrift.matchers" .matchers }}
{{- range $key, $value := omit . "receiver" "matchers" "routes" }}
{{ camelcase $key | untitle }}: {{ toJson $value }}
{{- end }}
{{- with .routes }}
routes:
{{- range . }}
  - {{ include "netdrift.route" . | indent 4 | trim }}
{{- end }}
{{- end }}
{{- end }}

{{- $given := deepCopy (.Values.alertmanagerConfig | default dict) }}
{{- if or $given.pager $given.chat }}
{{- $shipped := .Files.Get "files/alertmanager.yml" | fromYaml }}
{{- $texts := dict }}
{{- range $shipped.receivers }}
{{- range $kind, $configs := omit . "name" }}
{{- $_ := set $texts (camelcase $kind | untitle) (pick (first $configs) "title" "text" "description") }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1alpha1
kind: AlertmanagerConfig
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
    {{- with $given.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  route:
    {{- include "netdrift.route" (first $shipped.route.routes) | nindent 4 }}
  inhibitRules:
    {{- range $shipped.inhibit_rules }}
    - sourceMatch: {{ include "netdrift.matchers" .source_matchers | indent 8 }}
      targetMatch: {{ include "netdrift.matchers" .target_matchers | indent 8 }}
      equal: {{ toJson .equal }}
    {{- end }}
  receivers:
    - name: nobody
    {{- /* With no pager, pages go to chat. */}}
    {{- range $name, $receiver := dict "chat" ($given.chat | default dict) "pager" (deepCopy (or $given.pager $given.chat)) }}
    {{- range $kind, $configs := $receiver }}
    {{- range $config := $configs }}
    {{- $_ := merge $config (get $texts $kind | default dict) }}
    {{- /* This kind of object cannot load a file of templates, so each field that uses one carries them all. */}}
    {{- range $field, $text := $config }}
    {{- if and (kindIs "string" $text) (contains `template "netdrift.` (toString $text)) }}
    {{- $_ := set $config $field (print ($.Files.Get "files/alertmanager.tmpl" | trim) $text) }}
    {{- end }}
    {{- end }}
    {{- end }}
    {{- end }}
    - {{ set $receiver "name" $name | toYaml | indent 6 | trim }}
    {{- end }}
{{- end }}
