# Generated from chart/; see docs/reference/kubernetes.md.
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: netdrift
  namespace: netdrift
  labels:
    app.kubernetes.io/name: netdrift
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netdrift
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # A node keeps its name when its address drifts or its pod is replaced.
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        - action: labeldrop
          regex: pod
