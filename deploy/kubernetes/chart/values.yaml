image:
  # Build it with ../Dockerfile, and push it to your registry.
  repository: localhost/netdrift
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# config.toml, as YAML. docs/configuration.md has the keys, and recipes for Calico, Cilium, flannel
# and EKS. The pods take a change without a restart.
config:
  watch:
    # The pod's own resolv.conf is a copy, which never changes.
    resolv_conf: /host/etc/resolv.conf
  # With `kubernetes: null`, the pods get no token and no rights.
  kubernetes:
    # The node condition NetworkDrift and Events, with the rights to write them.
    publish: false

port: 10947
# Such as --log.format=json.
extraArgs: []
extraEnv: []

# Mounted read-only at the same path. Each is created if the host lacks it, which fails on a
# read-only file system: so /opt, and not /opt/cni/bin.
hostFolders: [/lib/modules, /opt]
# Mounted read-only under /host, beside /etc: the folders that /etc/resolv.conf is a link into.
resolverFolders: [/run/systemd/resolve]

# RuntimeDefault or Unconfined. If empty, the first from Kubernetes 1.34 on: an older cluster may
# have a CRI-O whose default profile denies bpf().
seccompProfile: ""
priorityClassName: system-node-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
resources:
  requests: {cpu: 5m, memory: 32Mi}
  # Reading the kernel's type information at start takes far more than running does.
  limits: {memory: 128Mi}

# Makes the namespace, with the Pod Security level that the pods need. For `helm template`.
createNamespace: false

# For the Prometheus Operator. `enabled` is true, false, or auto: if the cluster has the kind.
# `labels` are those that your Prometheus selects by.
podMonitor:
  enabled: auto
  labels: {}
  interval: 30s
prometheusRule:
  enabled: auto
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
