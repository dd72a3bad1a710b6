apiVersion: v1
kind: Namespace
metadata:
  name: netdrift
  labels:
    # The node's own network and processes are what it watches.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: netdrift
  namespace: netdrift
data:
  config.toml: |
    # docs/configuration.md has recipes for Calico, Cilium, flannel and EKS.
    [watch]
    # The pod's own resolv.conf is a copy, which never changes.
    resolv_conf = "/host/etc/resolv.conf"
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
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: netdrift
          # Build it with the Dockerfile beside this file, and push it to your registry.
          image: localhost/netdrift:0.1.0
          args: [run]
          ports:
            - name: metrics
              containerPort: 10947
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics, host: 127.0.0.1}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics, host: 127.0.0.1}
            periodSeconds: 30
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            # Reading the kernel's type information at start takes far more than running does.
            limits: {memory: 128Mi}
          securityContext:
            # Kubernetes gives added capabilities to user 0 only. All are dropped once attached.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYSLOG]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: config, mountPath: /etc/netdrift, readOnly: true}
            - {name: state, mountPath: /var/lib/netdrift}
            - {name: run, mountPath: /run/netdrift}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            - {name: cni, mountPath: /opt/cni/bin, readOnly: true}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            - {name: resolved, mountPath: /host/run/systemd/resolve, readOnly: true}
      volumes:
        - name: config
          configMap: {name: netdrift}
        - name: state
          hostPath: {path: /var/lib/netdrift, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory}
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
        - name: modules
          hostPath: {path: /lib/modules}
        - name: cni
          # Wherever your nodes keep their CNI plugins.
          hostPath: {path: /opt/cni/bin}
        - name: etc
          # The whole folder, since resolv.conf is replaced by rename.
          hostPath: {path: /etc, type: Directory}
        - name: resolved
          # Where resolv.conf leads under systemd-resolved. Add any other folder that it is a link into.
          hostPath: {path: /run/systemd/resolve, type: DirectoryOrCreate}
