# Run with `promtool test rules kubernetes.test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a stale address alerts; one that the kubelet follows is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="kubernetes", severity="critical"}'
        values: 1x5
      - series: 'netdrift_finding_info{job="edge", instance="a", source="kubernetes", kind="kubernetes_address_stale", subject="192.0.2.10", actor="ip"}'
        values: 1x5
      - series: 'netdrift_findings{job="edge", instance="b", source="kubernetes", severity="critical"}'
        values: 0 0 1 1 0 0
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftKubernetesMismatch
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: kubernetes, severity: critical, wave: "1"}
            exp_annotations:
              summary: Kubernetes has a wrong address for a node.
              description: "The InternalIP of a is lost or floating, so the control plane and other nodes may not reach it. kubernetes_address_stale: 192.0.2.10. Run `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftkubernetesmismatch

  - name: a node that cannot be scraped alerts by its condition; one that can, is switched off or has lost its daemon does not
    interval: 1m
    input_series:
      - {series: 'netdrift_build_info{job="netdrift", instance="scraped", version="0.2.0"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="stale"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="stale"}', values: 10x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="stale", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="stale", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="scraped"}', values: 1x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="scraped"}', values: 0x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="scraped", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="scraped", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="killed"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="killed"}', values: 0x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="killed", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="killed", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="off"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="off"}', values: 10x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="off", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="off", condition="Ready", status="true"}', values: 0x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: NetdriftKubernetesCondition
        exp_alerts:
          - exp_labels: {job: netdrift, instance: stale, severity: critical, wave: "1"}
            exp_annotations:
              summary: A node reports a network problem to Kubernetes, and cannot be scraped.
              description: "stale does not answer at its InternalIP, which may be stale. Its condition NetworkDrift has the cause. Run `kubectl describe node stale`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftkubernetescondition
