image:
  # Build it with ../Dockerfile, and push it to your registry.
  repository: localhost/netdrift
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# config.toml, as YAML. docs/reference/configuration.md has the keys. The pods take a change without a restart.
config:
  watch:
    # The pod's own resolv.conf is a copy, which never changes.
    resolv_conf: /host/etc/resolv.conf
  require:
    # The folders of CNI plugins to watch, each of which is mounted. There is none by default,
    # because a pod does not start on a host that lacks the folder and cannot make it. With
    # `cni_plugins` and no folder, it is /opt/cni/bin.
    cni_paths: []
  # With `kubernetes: null`, the pods get no token and no rights.
  kubernetes:
    # The node condition NetworkDrift and Events, with the rights to write them.
    publish: false

# With `publish`, lets each pod write only its own node's condition and Events. It needs Kubernetes
# 1.30. Without it, whoever takes a pod's token can change any Node's labels and status.
admissionPolicy: true

port: 10947
# The networks that may scrape, beside private ones. A Prometheus pod with a global IPv6 address
# needs this.
allow: []
# Such as --log.format=json.
extraArgs: []
extraEnv: []

# Gives actors their pids. But whoever may exec in the pod can then read every command line on the
# node, and the files of any process with the same user id.
hostPID: false
# The user and group of the container.
user: 10947

# Mounted read-only at the same path. Each is created if the host lacks it, which fails on a
# read-only file system.
hostFolders: [/lib/modules]
# Mounted read-only under /host, beside /etc: the folders that /etc/resolv.conf is a link into.
resolverFolders: [/run/systemd/resolve, /run/NetworkManager, /run/resolvconf, /run/netconfig]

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
  # Enough for an outage of 20,000 routes or addresses. For a larger node, set 40Mi, plus 4Ki for each
  # link, address, policy rule and static or watched route, plus 20Ki for each covered link. With 90,000
  # watched routes that is 400Mi. docs/reference/limits.md#memory has the details.
  limits: {memory: 128Mi}

# Makes the namespace, with the Pod Security level that the pods need. For `helm template`.
createNamespace: false

# For the Prometheus Operator. `enabled` is true, false, or auto: if the cluster has the kind.
# `labels` are those that your Prometheus selects by.
podMonitor:
  enabled: auto
  labels: {}
  # With more than 20s, the page for a change on many nodes can go out before all are counted.
  interval: 15s
prometheusRule:
  enabled: auto
  labels: {}
  # Where you have published docs/alerts.md, for the alerts' links.
  runbookUrl: ""
# Routes the alerts so that a change is one message, once you give it a receiver. Each is written as
# in an AlertmanagerConfig, without its name. Slack and PagerDuty get netdrift's templates.
alertmanagerConfig:
  labels: {}
  # Such as {pagerdutyConfigs: [{routingKey: {name: pagerduty, key: key}}]}. If empty, pages go to chat.
  pager: {}
  # Such as {slackConfigs: [{apiURL: {name: slack, key: url}}]}.
  chat: {}
# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: true
  labels:
    grafana_dashboard: "1"
