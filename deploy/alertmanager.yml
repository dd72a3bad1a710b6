# An Alertmanager config for netdrift's alerts. Put your own receivers in. To add it to a config that
# you already have, copy the route that matches "Netdrift.+", the inhibit rules and the templates line.
templates:
  - alertmanager.tmpl

route:
  receiver: chat
  routes:
    - matchers: ['alertname =~ "Netdrift.+"']
      receiver: chat
      # No label here names a node, so nodes with the same problem share one message.
      group_by: [alertname, severity, signature, wave, site, floating, address, network, requirement, source, device, file, limit, action]
      # This is long enough for every node to be scraped and its alert to arrive.
      group_wait: 1m
      group_interval: 5m
      repeat_interval: 12h
      routes:
        - matchers: ['severity = "info"']
          receiver: nobody
        # These say what state a node is in. NetdriftChange announces each cause of that state once.
        - matchers: ['alertname =~ "Netdrift(Drift|PathLost|PathChanged|DuplicateAddress|TableFull)"']
          receiver: nobody
        - matchers: ['severity = "critical"']
          receiver: pager
          group_wait: 30s
          group_interval: 1m
          repeat_interval: 1h
        # This can outlast the change that holds it back by a minute, which a slow route lets pass.
        - matchers: ['alertname = "NetdriftOutlier"']
          receiver: chat
          group_by: [alertname, site, fleet_group]
          group_interval: 1h

inhibit_rules:
  # An outage that has paged explains these.
  - source_matchers: ['alertname = "NetdriftChange"', 'severity = "critical"']
    target_matchers: ['alertname =~ "Netdrift(NetworkNotReady|FloatingUnusable|NomadMismatch|KubernetesMismatch)"']
    equal: [instance]
  # A node that lacks a network also differs from Nomad's record of it.
  - source_matchers: ['alertname = "NetdriftNetworkNotReady"']
    target_matchers: ['alertname = "NetdriftNomadMismatch"']
    equal: [instance]
  # A change that has been announced also makes its node differ from the others.
  - source_matchers: ['alertname = "NetdriftChange"', 'severity != "info"']
    target_matchers: ['alertname = "NetdriftOutlier"']
    equal: [instance]
  # A node that is cut off cannot be scraped either.
  - source_matchers: ['alertname = "NetdriftUnreachable"']
    target_matchers: ['alertname = "NetdriftDown"']
    equal: [instance]
  # A storm of findings is also past these limits.
  - source_matchers: ['alertname = "NetdriftDrift"']
    target_matchers: ['alertname = "NetdriftLimitExceeded"', 'limit =~ "series|findings"']
    equal: [instance]

# Both addresses are on this machine, so nothing leaves it until you replace them.
receivers:
  - name: nobody
  - name: chat
    slack_configs:
      # Your incoming webhook, of Slack, Mattermost or Rocket.Chat.
      - api_url: http://127.0.0.1:5001/chat
        title: '{{ template "netdrift.title" . }}'
        text: '{{ template "netdrift.slack.text" . }}'
  - name: pager
    pagerduty_configs:
      # Put your integration's key in, and delete the `url` line.
      - routing_key: YOUR-KEY
        url: http://127.0.0.1:5001/pager
        description: '{{ template "netdrift.text" . }}'
