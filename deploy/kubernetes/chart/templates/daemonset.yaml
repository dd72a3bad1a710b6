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
      hostPID: true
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
      containers:
        - name: netdrift
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config.auto-reload
            - --machine-id-file=/host/etc/machine-id
            - --web.listen-address=:{{ .Values.port }}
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
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Kubernetes gives added capabilities to user 0 only. All are dropped once attached.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              # Before Linux 5.11 it takes SYS_RESOURCE to lock enough memory for the eBPF maps.
              add: [BPF, PERFMON, SYSLOG, SYS_RESOURCE]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              {{- $allowsBpf := semverCompare ">=1.34.0-0" .Capabilities.KubeVersion.Version }}
              type: {{ .Values.seccompProfile | default (ternary "RuntimeDefault" "Unconfined" $allowsBpf) }}
          volumeMounts:
            - {name: config, mountPath: /etc/netdrift, readOnly: true}
            - {name: state, mountPath: /var/lib/netdrift}
            - {name: run, mountPath: /run/netdrift}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            {{- range $i, $path := .Values.resolverFolders }}
            - {name: resolver-{{ $i }}, mountPath: /host{{ $path }}, readOnly: true}
            {{- end }}
            {{- range $i, $path := .Values.hostFolders }}
            - {name: host-{{ $i }}, mountPath: {{ $path }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "netdrift.name" . }}}
        - name: state
          hostPath: {path: /var/lib/netdrift, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
        - name: etc
          # The whole folder, since resolv.conf is replaced by rename and machine-id may be absent.
          hostPath: {path: /etc, type: Directory}
        {{- range $i, $path := .Values.resolverFolders }}
        - name: resolver-{{ $i }}
          hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
        {{- end }}
        {{- range $i, $path := .Values.hostFolders }}
        - name: host-{{ $i }}
          hostPath: {path: {{ $path }}, type: DirectoryOrCreate}
        {{- end }}
