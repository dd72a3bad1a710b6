{{- $plugins := dig "require" "cni_paths" list (include "netdrift.config" . | fromYaml) }}
{{- /* With `helm upgrade --reuse-values`, a value that is new in this release is absent. */}}
{{- $user := .Values.user | default 10947 | int }}
{{- $logLinks := "/var/log/containers" }}
{{- $hostFolders := concat .Values.hostFolders (list $logLinks) (toStrings $plugins) | uniq -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "netdrift.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{ include "netdrift.label" . }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{ include "netdrift.label" . }}
    spec:
      hostNetwork: true
      {{- if .Values.hostPID }}
      hostPID: true
      {{- end }}
      {{- if include "netdrift.usesApi" . }}
      serviceAccountName: {{ include "netdrift.name" . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      securityContext:
        seccompProfile:
          {{- $allowsBpf := semverCompare ">=1.34.0-0" .Capabilities.KubeVersion.Version }}
          type: {{ .Values.seccompProfile | default (ternary "RuntimeDefault" "Unconfined" $allowsBpf) }}
      initContainers:
        # Kubernetes gives capabilities only to user 0, or to a program whose file has them. This
        # makes such a copy of netdrift, and gives the state folder to the container's user. It
        # mounts nothing else of the host.
        - name: prepare
          {{- include "netdrift.image" . | nindent 10 }}
          args: [prepare-pod, --user={{ $user }}, --copy=/run/program/netdrift]
          securityContext:
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, SETFCAP]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /var/lib/netdrift}
            - {name: program, mountPath: /run/program}
      containers:
        - name: netdrift
          {{- include "netdrift.image" . | nindent 10 }}
          command: [/usr/local/bin/netdrift]
          args:
            - run
            - --supervised
            - --config.auto-reload
            - --machine-id-file=/host/etc/machine-id
            - --web.listen-address=:{{ .Values.port }}
            {{- range .Values.allow }}
            - {{ print "--web.allow=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics, host: 127.0.0.1}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics, host: 127.0.0.1}
            periodSeconds: 30
          securityContext:
            runAsNonRoot: true
            runAsUser: {{ $user }}
            runAsGroup: {{ $user }}
            # Only netdrift gets these, and the daemon drops them once it has attached its hooks.
            capabilities:
              drop: [ALL]
              # Before Linux 5.11 it takes SYS_RESOURCE to lock enough memory for the eBPF maps.
              # NET_RAW opens the socket that hears a duplicate address. Nothing can send on it.
              # Only a confined child uses NET_ADMIN and DAC_READ_SEARCH, to read the firewall.
              add: [BPF, PERFMON, SYSLOG, SYS_RESOURCE, NET_RAW, NET_ADMIN, DAC_READ_SEARCH]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: program, subPath: netdrift, mountPath: /usr/local/bin/netdrift, readOnly: true}
            - {name: config, mountPath: /etc/netdrift, readOnly: true}
            - {name: state, mountPath: /var/lib/netdrift}
            - {name: run, mountPath: /run/netdrift}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            {{- range $i, $path := .Values.resolverFolders }}
            - {name: resolver-{{ $i }}, mountPath: /host{{ $path }}, readOnly: true}
            {{- end }}
            {{- range $i, $path := $hostFolders }}
            - {name: host-{{ $i }}, mountPath: {{ $path }}, readOnly: true}
            {{- end }}
      volumes:
        - name: program
          # The kubelet's own disk may be mounted noexec or nosuid.
          emptyDir: {medium: Memory}
        - name: config
          configMap: {name: {{ include "netdrift.name" . }}}
        - name: state
          hostPath: {path: /var/lib/netdrift, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
        - name: etc
          # The whole folder, since resolv.conf is replaced by rename and machine-id may be absent.
          hostPath: {path: /etc, type: Directory}
        - name: cgroups
          # The names of the cgroups tell which unit or pod a listening socket belongs to.
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- range $i, $path := .Values.resolverFolders }}
        - name: resolver-{{ $i }}
          hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
        {{- end }}
        {{- range $i, $path := $hostFolders }}
        - name: host-{{ $i }}
          {{- if eq $path $logLinks }}
          # This has only links to the pods' logs, which name the pods. The logs are not mounted.
          {{- end }}
          hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
        {{- end }}
