# Generated from chart/; see docs/reference/kubernetes.md.
---
apiVersion: v1
kind: Namespace
metadata:
  name: netdrift
  labels:
    # The node's own network is what it watches.
    pod-security.kubernetes.io/enforce: privileged
---
# Outside kube-system, GKE admits this priority class only under a quota that names it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: netdrift
  namespace: netdrift
  labels:
    app.kubernetes.io/name: netdrift
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: netdrift
  namespace: netdrift
  labels:
    app.kubernetes.io/name: netdrift
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: netdrift
  namespace: netdrift
  labels:
    app.kubernetes.io/name: netdrift
data:
  config.toml: |
    [kubernetes]
      publish = false

    [require]
      cni_paths = []

    [watch]
      resolv_conf = "/host/etc/resolv.conf"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netdrift
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netdrift
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: netdrift}
subjects:
  - {kind: ServiceAccount, name: netdrift, namespace: netdrift}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: netdrift
  namespace: netdrift
  labels:
    app.kubernetes.io/name: netdrift
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netdrift
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netdrift
    spec:
      hostNetwork: true
      serviceAccountName: netdrift
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile:
          type: Unconfined
      initContainers:
        # Kubernetes gives capabilities only to user 0, or to a program whose file has them. This
        # makes such a copy of netdrift, and gives the state folder to the container's user. It
        # mounts nothing else of the host.
        - name: prepare
          image: localhost/netdrift:0.2.0
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 32Mi
          args: [prepare-pod, --user=10947, --copy=/run/program/netdrift]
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
          image: localhost/netdrift:0.2.0
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 32Mi
          command: [/usr/local/bin/netdrift]
          args:
            - run
            - --supervised
            - --config.auto-reload
            - --machine-id-file=/host/etc/machine-id
            - --web.listen-address=:10947
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - name: metrics
              containerPort: 10947
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics, host: 127.0.0.1}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics, host: 127.0.0.1}
            periodSeconds: 30
          securityContext:
            runAsNonRoot: true
            runAsUser: 10947
            runAsGroup: 10947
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
            - {name: resolver-0, mountPath: /host/run/systemd/resolve, readOnly: true}
            - {name: resolver-1, mountPath: /host/run/NetworkManager, readOnly: true}
            - {name: resolver-2, mountPath: /host/run/resolvconf, readOnly: true}
            - {name: resolver-3, mountPath: /host/run/netconfig, readOnly: true}
            - {name: host-0, mountPath: /lib/modules, readOnly: true}
            - {name: host-1, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: program
          # The kubelet's own disk may be mounted noexec or nosuid.
          emptyDir: {medium: Memory}
        - name: config
          configMap: {name: netdrift}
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
        - name: resolver-0
          hostPath: {path: /run/systemd/resolve, type: DirectoryOrCreate}
        - name: resolver-1
          hostPath: {path: /run/NetworkManager, type: DirectoryOrCreate}
        - name: resolver-2
          hostPath: {path: /run/resolvconf, type: DirectoryOrCreate}
        - name: resolver-3
          hostPath: {path: /run/netconfig, type: DirectoryOrCreate}
        - name: host-0
          hostPath: {path: /lib/modules, type: DirectoryOrCreate}
        - name: host-1
          # This has only links to the pods' logs, which name the pods. The logs are not mounted.
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
