# An Alertmanager config for netdrift's alerts. Put your own receivers in, or copy the routes into yours.
route:
  receiver: chat
  # One message for a node, with all of its alerts. Floating addresses' alerts have no instance.
  group_by: [instance, floating]
  # Long enough for the alerts of one change to arrive together.
  group_wait: 30s
  # A further change is sent this long after the last message, at the latest.
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['alertname =~ "Netdrift.+"', 'severity = "critical"']
      receiver: pager
      group_wait: 10s
      repeat_interval: 1h

inhibit_rules:
  # A node that is cut off cannot be scraped either.
  - source_matchers: ['alertname = "NetdriftUnreachable"']
    target_matchers: ['alertname = "NetdriftDown"']
    equal: [instance]
  # A storm of findings is also past these limits, which would be a second message.
  - source_matchers: ['alertname = "NetdriftDrift"']
    target_matchers: ['alertname = "NetdriftLimitExceeded"', 'limit =~ "series|findings"']
    equal: [instance]

receivers:
  - name: chat
    webhook_configs:
      - url: http://127.0.0.1:5001/chat
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
