# Run with `promtool test rules waves.test.yml`. These cases are of nodes that fail one after another.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a wave grows while nodes keep failing, a later node starts another, and a free number is used again
    interval: 1m
    input_series:
      - {series: 'netdrift_build_info{job="edge", instance="a", version="0.2.0"}', values: 1x1 stale _x39 1x38}
      - {series: 'up{job="edge", instance="a"}', values: 1x1 0x39 1x38}
      - {series: 'scrape_duration_seconds{job="edge", instance="a"}', values: 0x1 10x39 0x38}
      - {series: 'netdrift_build_info{job="edge", instance="b", version="0.2.0"}', values: 1x8 stale _x32 1x38}
      - {series: 'up{job="edge", instance="b"}', values: 1x8 0x32 1x38}
      - {series: 'scrape_duration_seconds{job="edge", instance="b"}', values: 0x8 10x32 0x38}
      - {series: 'netdrift_build_info{job="edge", instance="c", version="0.2.0"}', values: 1x15 stale _x25 1x38}
      - {series: 'up{job="edge", instance="c"}', values: 1x15 0x25 1x38}
      - {series: 'scrape_duration_seconds{job="edge", instance="c"}', values: 0x15 10x25 0x38}
      - {series: 'netdrift_build_info{job="edge", instance="d", version="0.2.0"}', values: 1x29 stale}
      - {series: 'up{job="edge", instance="d"}', values: 1x29 0x49}
      - {series: 'scrape_duration_seconds{job="edge", instance="d"}', values: 0x29 10x49}
      - {series: 'netdrift_build_info{job="edge", instance="e", version="0.2.0"}', values: 1x44 stale}
      - {series: 'up{job="edge", instance="e"}', values: 1x44 0x34}
      - {series: 'scrape_duration_seconds{job="edge", instance="e"}', values: 0x44 10x34}
      - {series: 'netdrift_build_info{job="edge", instance="f", version="0.2.0"}', values: 1x59 stale}
      - {series: 'up{job="edge", instance="f"}', values: 1x59 0x19}
      - {series: 'scrape_duration_seconds{job="edge", instance="f"}', values: 0x59 10x19}
    promql_expr_test:
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftUnreachable", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{instance="a", wave="1"}', value: 1}
          - {labels: '{instance="b", wave="1"}', value: 1}
          - {labels: '{instance="c", wave="1"}', value: 1}
          - {labels: '{instance="d", wave="2"}', value: 1}
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftUnreachable", alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{instance="d", wave="2"}', value: 1}
          - {labels: '{instance="e", wave="1"}', value: 1}
          - {labels: '{instance="f", wave="3"}', value: 1}
      # No alert has ever left its wave.
      - expr: count(last_over_time(ALERTS{alertname="NetdriftUnreachable", alertstate="pending"}[2h]))
        eval_time: 79m
        exp_samples: [{labels: "{}", value: 6}]

  - name: each change has waves of its own, and a warning has none
    interval: 1m
    input_series:
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="1", signature="5f1c", impact="", changed="", actor=""}', values: _x1 1x30}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="other", source="path", severity="critical", change="12", signature="77ab", impact="", changed="", actor=""}', values: _x12 1x30}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="b", source="path", severity="critical", change="15", signature="5f1c", impact="", changed="", actor=""}', values: _x15 1x30}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="c", source="path", severity="critical", change="17", signature="5f1c", impact="", changed="", actor=""}', values: _x17 1x30}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="warned", source="path", severity="warning", change="15", signature="5f1c", impact="", changed="", actor=""}', values: _x15 1x30}
    promql_expr_test:
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftChange", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="a", wave="1"}', value: 1}
          - {labels: '{instance="other", wave="1"}', value: 1}
          - {labels: '{instance="b", wave="2"}', value: 1}
          - {labels: '{instance="c", wave="2"}', value: 1}
          - {labels: '{instance="warned", wave="0"}', value: 1}

  - name: the other alerts that page have waves too
    interval: 1m
    input_series:
      - {series: 'netdrift_network_ready{job="edge", instance="a", network="storage"}', values: 1x0 0x30}
      - {series: 'netdrift_findings{job="edge", instance="a", source="nomad", severity="critical"}', values: 0x0 1x30}
      - {series: 'netdrift_findings{job="edge", instance="a", source="kubernetes", severity="critical"}', values: 0x0 1x30}
      - {series: 'netdrift_network_ready{job="edge", instance="b", network="storage"}', values: 1x19 0x30}
      - {series: 'netdrift_findings{job="edge", instance="b", source="nomad", severity="critical"}', values: 0x19 1x30}
      - {series: 'netdrift_findings{job="edge", instance="b", source="kubernetes", severity="critical"}', values: 0x19 1x30}
    promql_expr_test:
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftNetworkNotReady", alertstate="firing"})
        eval_time: 27m
        exp_samples:
          - {labels: '{instance="a", wave="1"}', value: 1}
          - {labels: '{instance="b", wave="2"}', value: 1}
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftNomadMismatch", alertstate="firing"})
        eval_time: 27m
        exp_samples:
          - {labels: '{instance="a", wave="1"}', value: 1}
          - {labels: '{instance="b", wave="2"}', value: 1}
      - expr: group by (instance, wave) (ALERTS{alertname="NetdriftKubernetesMismatch", alertstate="firing"})
        eval_time: 27m
        exp_samples:
          - {labels: '{instance="a", wave="1"}', value: 1}
          - {labels: '{instance="b", wave="2"}', value: 1}
