# Prometheus rules for netdrift. docs/alerts.md explains each alert and what to do about it.
# No rule names a job, so the file works as it is. A rule's cost grows with the number of series
# that it selects, so each rule selects as few as it can. `netdrift_problem_info`,
# `netdrift_failure_info` and `netdrift_last_rise_timestamp_seconds` exist for that, since a quiet
# and healthy node has none of them.
#
# A description says what is broken, what changed, who did it, and what to run. The Helm chart turns
# the words "Run `COMMAND` there." into the kubectl form, so keep them as they are.
#
# A node's series vanish when it cannot be scraped, which would resolve its alerts just as things
# get worse. So each alert about a node's state ends in a clause `or ... ALERTS ...`, which keeps a
# firing alert until the node answers again or is retired.
groups:
  - name: netdrift-drift
    rules:
      # The alert takes the severity of its findings: info for additions, and warning for removals
      # and changes.
      - alert: NetdriftDrift
        expr: |2
            netdrift_findings{source="baseline"} > 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftDrift", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: "{{ $labels.severity }}"
        annotations:
          summary: A node's network differs from its accepted baseline.
          # All alerts about findings share this text. An alert with no `change` of its own quotes the
          # node's latest change of its source and severity, or else the closest that there is.
          description: &message |-
            {{- $node := printf "instance:netdrift_change_quoted:timestamp_seconds{job=%q,instance=%q" $labels.job $labels.instance }}
            {{- $own := printf "severity=%q,source=%q" $labels.severity $labels.source }}
            {{- with $labels.change }}{{ $own = printf "change=%q" . }}{{ end }}
            {{- $found := printf "topk(1, %s,%s})" $node $own | query }}
            {{- if not (or $found $labels.change) }}{{ $found = printf "topk(1, %s,severity=%q} or on () %s})" $node $labels.severity $node | query }}{{ end }}
            {{- $labels.instance }}:
            {{- range $found }} {{ .Labels.impact }}
            {{- with .Labels.changed }}
            Changed: {{ . }}.
            {{- end }}
            {{ with .Labels.actor }}By {{ . }}, at{{ else }}Since{{ end }} {{ humanizeTimestamp .Value | reReplaceAll " [+]0000" "" }}.
            {{- else }} It has open findings.
            {{- end }}
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftdrift'

      # This counts the scrapes at which a counter had risen, so one change to many routes counts
      # once. The series appears with its counter's first rise, which changes() does not see.
      - record: instance:netdrift_last_rise:changes15m
        expr: |2
            changes(netdrift_last_rise_timestamp_seconds[15m]) + 1
              unless netdrift_last_rise_timestamp_seconds offset 15m
          or
            changes(netdrift_last_rise_timestamp_seconds[15m])

      # What programs manage moves the fingerprint too, so the drift must have changed as often. A blip
      # leaves no drift. Slower changes count too if a warning stays open and each of them starts the
      # wait of NetdriftChange anew, since nobody would hear of that warning otherwise.
      - alert: NetdriftFlapping
        expr: |
          (
              (
                  increase(netdrift_fingerprint_changes_total[15m]) >= 10
                or
                  max without (counter, object) (instance:netdrift_last_rise:changes15m{counter="changes", object=~"route|setting|sysctl|dns"}) >= 10
              )
              unless increase(netdrift_drift_changes_total[15m]) < 10
            or
              max without (counter, object) (instance:netdrift_last_rise:changes15m{counter="transient_changes"}) >= 10
            or
              increase(netdrift_drift_changes_total[15m]) >= 6
                and on (job, instance) ALERTS{alertname=~"NetdriftDrift|NetdriftPathChanged", alertstate="firing", severity="warning"}
                unless on (job, instance) last_over_time(ALERTS{alertname="NetdriftChange", alertstate="firing", severity!="info"}[15m])
          )
          unless on (job, instance) netdrift_baseline_info{state="learning"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A node's network keeps changing.
          description: >-
            {{ $labels.instance }} changed {{ if lt $value 10.0 }}six{{ else }}ten{{ end }} times or more in 15 minutes, and each change can break connections.
            Run `netdrift log --since 15m` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftflapping'

      # netdrift recovers from a single overflow with a full read, so this fires only when three
      # scrapes have seen a loss. It is in this group to follow the rule that counts those.
      - alert: NetdriftEventsLost
        expr: max without (counter) (instance:netdrift_last_rise:changes15m{counter="events_lost"}) >= 3
        for: 1m
        labels:
          severity: info
        annotations:
          summary: netdrift keeps losing events.
          description: >-
            {{ $labels.instance }} changes faster than netdrift can follow. Its view is still right, but its history has gaps.
            Run `netdrift log --since 15m` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdrifteventslost'

      - alert: NetdriftCarrierFlapping
        expr: increase(netdrift_carrier_changes_total{device!="lo"}[15m]) >= 10
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A link keeps losing its carrier.
          description: >-
            {{ $labels.device }} on {{ $labels.instance }} lost its carrier five times or more in 15 minutes, and its traffic stops each time.
            Run `netdrift log --since 15m` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftcarrierflapping'

      - alert: NetdriftDuplicateAddress
        expr: |2
            max without (problem, severity) (netdrift_problem_info{problem="address_duplicate", severity="warning"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftDuplicateAddress", alertstate="firing", severity="warning"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 2m
        labels:
          source: kernel
          severity: warning
        annotations:
          summary: Another machine uses one of a node's IPv6 addresses.
          description: >-
            {{ $labels.instance }} cannot use an address that failed duplicate address detection.
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftduplicateaddress'

  # Prometheus evaluates once a minute unless it is told otherwise, which is too slow for a page.
  - name: netdrift-changes
    interval: 10s
    rules:
      # These are the nodes that have had an alert or a message, and now answer with no open finding.
      # With it, the rules below can tell whether a node answers without selecting a series of every node.
      # They must select the nodes with findings themselves: if a scrape failed between two rules, a
      # recorded answer would resolve the node's alerts.
      - record: instance:netdrift_recovered:info
        expr: |2
            group by (job, instance) (
                ALERTS{alertname=~"Netdrift.+", alertstate="firing"}
              or
                instance:netdrift_change_quoted:timestamp_seconds
              or
                instance:netdrift_finding_quoted:info
            )
          and on (job, instance)
            netdrift_build_info
          unless on (job, instance)
            netdrift_problem_info{problem="findings"}

      # These are the messages that alerts quote. A node that cannot be scraped keeps its last ones.
      - record: instance:netdrift_change_quoted:timestamp_seconds
        expr: |2
            netdrift_change_timestamp_seconds
          or
            instance:netdrift_change_quoted:timestamp_seconds
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)

      # A wave is the nodes that get the same critical problem at about the same time, and each wave is
      # one page. A pager does not ring again for an incident that someone has acknowledged, so a node
      # that fails later must not join that incident. A wave grows until it has gained no node for ten minutes.
      - record: wave:netdrift_growing:bool
        expr: |2
            group by (site, source, network, signature, wave) (
                ALERTS{alertname=~"Netdrift.+", severity="critical", wave!=""}
              unless
                ALERTS{alertname=~"Netdrift.+", severity="critical", wave!="", alertstate="firing"} offset 10m
            )
          or
            0 * group by (site, source, network, signature, wave) (ALERTS{alertname=~"Netdrift.+", severity="critical", wave!=""})

      # `for` is longer than one scrape interval, because a single scrape may fall into a restart of
      # the network manager.
      - alert: NetdriftPathLost
        expr: |2
            netdrift_findings{source="path", severity="critical"} > 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftPathLost", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 20s
        labels:
          severity: critical
        annotations:
          summary: A node's way out, one of its services or its workloads are cut off.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftpathlost'

      - alert: NetdriftDuplicateAddress
        expr: |2
            max without (problem) (netdrift_problem_info{problem="address_duplicate", severity="critical"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftDuplicateAddress", alertstate="firing", severity="critical"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 20s
        labels:
          source: kernel
          severity: critical
        annotations:
          summary: Another machine uses one of a node's IPv4 addresses.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftduplicateaddress'

      - alert: NetdriftTableFull
        expr: |2
            max without (problem) (netdrift_problem_info{problem="table_full", severity="critical"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftTableFull", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 20s
        labels:
          source: kernel
          severity: critical
        annotations:
          summary: A node's connection tracking or neighbour table is full.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdrifttablefull'

      - alert: NetdriftPathChanged
        expr: |2
            netdrift_findings{source="path", severity="warning"} > 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftPathChanged", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Some of a node's traffic has moved, or is cut off where that is no outage yet.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftpathchanged'

      # The next four alerts often follow from an outage, and Alertmanager holds them back while that
      # pages. They come before NetdriftChange in its group, so that they never outlast it.
      - alert: NetdriftNetworkNotReady
        expr: |2
            netdrift_network_ready == 0
          or
            max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftNetworkNotReady", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: critical
          # An alert keeps the wave that it has. A new one joins the growing wave of its kind, or else
          # takes the lowest free number. A template cannot add, so it counts dots. The wave is a number
          # and not a time, so that the replicas of a Prometheus agree on it. An alert that does not page
          # gets 0, because Prometheus would store the template's text in place of an empty label.
          wave: &wave >-
            {{- if eq $labels.severity "warning" "info" }}0{{ else }}
            {{- $kind := printf "site=%q,source=%q,network=%q,signature=%q" $labels.site $labels.source $labels.network $labels.signature }}
            {{- $waves := printf "wave:netdrift_growing:bool{%s" $kind }}
            {{- with printf "ALERTS{severity='critical',wave!='',%s,job=%q,instance=%q,change=%q} or on () %s} == 1" $kind $labels.job $labels.instance $labels.change $waves | query }}
            {{- first . | label "wave" }}
            {{- else }}{{ $dots := "." }}
            {{- range printf "%s}" $waves | query }}{{ if printf "%s,wave='%d'}" $waves (len $dots) | query }}{{ $dots = print $dots "." }}{{ end }}{{ end }}
            {{- len $dots }}
            {{- end }}
            {{- end }}
        annotations:
          summary: A node lacks a network that it should have.
          description: >-
            No usable address on {{ $labels.instance }} matches the network {{ $labels.network }}, so whatever needs it cannot run there.
            Run `netdrift doctor` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftnetworknotready'

      - alert: NetdriftFloatingUnusable
        expr: |2
            max without (source, kind, subject, actor) (
              label_replace(netdrift_finding_info{kind="floating_unusable"}, "floating", "$1", "subject", "(.*)")
            )
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftFloatingUnusable", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A node has a floating address that it cannot use.
          description: >-
            Clients cannot reach {{ $labels.floating }} on {{ $labels.instance }}, though it is configured there.
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftfloatingunusable'

      # These are the schedulers' findings that alerts quote, kept in the same way.
      - record: instance:netdrift_finding_quoted:info
        expr: |2
            netdrift_finding_info{kind=~"nomad_.+|kubernetes_.+"}
          or
            instance:netdrift_finding_quoted:info
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)

      # A kubelet without --node-ip follows a new address well within this time.
      - alert: NetdriftKubernetesMismatch
        expr: |2
            netdrift_findings{source="kubernetes"} > 0
          or
            max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftKubernetesMismatch", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 3m
        labels:
          severity: "{{ $labels.severity }}"
          wave: *wave
        annotations:
          summary: Kubernetes has a wrong address for a node.
          description: >-
            The InternalIP of {{ $labels.instance }} is lost or floating, so the control plane and other nodes may not reach it.
            {{- range printf "instance:netdrift_finding_quoted:info{source='kubernetes',job=%q,instance=%q}" $labels.job $labels.instance | query | sortByLabel "subject" }}
            {{- " " }}{{ .Labels.kind }}: {{ .Labels.subject }}.{{ end }}
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftkubernetesmismatch'

      - alert: NetdriftNomadMismatch
        expr: |2
            netdrift_findings{source="nomad"} > 0
          or
            max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftNomadMismatch", alertstate="firing"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: "{{ $labels.severity }}"
          wave: *wave
        annotations:
          summary: Nomad's view of a node's network is wrong.
          description: >-
            Nomad and the kernel disagree about {{ $labels.instance }}, so jobs may not be placed or reached there.
            {{- range $i, $f := printf "instance:netdrift_finding_quoted:info{source='nomad',job=%q,instance=%q}" $labels.job $labels.instance | query | sortByLabel "subject" }}
            {{- if lt $i 5 }} {{ $f.Labels.kind }}: {{ $f.Labels.subject }}.
            {{- else if eq $i 5 }} There is more.{{ end }}{{ end }}
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftnomadmismatch'

      # This is the alert that goes to people: one for each change, with the severity of its worst
      # finding. Its text is no part of its labels, so that a change is announced only once.
      - alert: NetdriftChange
        expr: |2
            max without (impact, changed, actor) (netdrift_change_timestamp_seconds{severity="critical", source=~"path|kernel"})
          or
            max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftChange", alertstate="firing", severity="critical", source=~"path|kernel"})
              unless on (job, instance) netdrift_problem_info{problem="findings"}
              unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
        for: 20s
        labels:
          severity: critical
          wave: *wave
        annotations:
          summary: Traffic is cut off.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftchange'

      # Every other change waits longer, since it may be a step of something that is soon undone.
      - alert: NetdriftChange
        expr: |
          (
              max without (impact, changed, actor) (netdrift_change_timestamp_seconds{severity="critical"})
            or
              max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftChange", alertstate="firing", severity="critical"})
                unless on (job, instance) netdrift_problem_info{problem="findings"}
                unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
          )
          unless on (job, instance, change)
            instance:netdrift_change_quoted:timestamp_seconds{severity="critical", source=~"path|kernel"}
        for: 2m
        labels:
          severity: "{{ $labels.severity }}"
          wave: *wave
        annotations:
          summary: The network has changed.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftchange'

      # Most changes do not page. They have a rule of their own, since Prometheus would parse the long
      # template of `wave` for each of them at every evaluation.
      - alert: NetdriftChange
        expr: |
          (
              max without (impact, changed, actor) (netdrift_change_timestamp_seconds{severity!="critical"})
            or
              max without (alertname, alertstate, wave) (ALERTS{alertname="NetdriftChange", alertstate="firing", severity!="critical"})
                unless on (job, instance) netdrift_problem_info{problem="findings"}
                unless on (job, instance) (instance:netdrift_recovered:info or instance:netdrift_retired:info)
          )
          unless on (job, instance, change)
            instance:netdrift_change_quoted:timestamp_seconds{severity="critical", source=~"path|kernel"}
        for: 2m
        labels:
          severity: "{{ $labels.severity }}"
          wave: "0"
        annotations:
          summary: The network has changed.
          description: *message
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftchange'

  - name: netdrift-requirements
    rules:
      - alert: NetdriftBridgeSupportMissing
        expr: |2
            netdrift_requirement_met{requirement="bridge"} == 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftBridgeSupportMissing", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A node that needs bridges lacks support for them.
          description: >-
            {{ $labels.instance }} lacks bridge support, so workloads that need a bridge cannot start.
            Run `netdrift doctor` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftbridgesupportmissing'

      - alert: NetdriftCniPluginMissing
        expr: |2
            netdrift_requirement_met{requirement=~"cni:.+"} == 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftCniPluginMissing", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A node lacks a CNI plugin that it needs.
          description: >-
            {{ $labels.instance }} does not meet the requirement {{ $labels.requirement }}, so workloads that need it cannot start.
            Run `netdrift doctor` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftcnipluginmissing'

  # A floating address is identified by its name, its address and the optional target label `site`.
  # One that netdrift has learnt by itself has its address as its name, and a node that has learnt it
  # counts as declaring it. Where only such an address can match, a pattern on `floating` keeps the
  # declared ones from being selected.
  - name: netdrift-floating
    rules:
      # This records when each node last declared each address. A dead node's series vanish, so the
      # rule carries its own last value forward. Its three parts cover these cases:
      #   1. The node declares the address now, so the value is the time of the scrape.
      #   2. The node is still a target. If it answers, it no longer declares the address, and the
      #      value becomes 0. If it does not answer, the value is kept for as long as that lasts.
      #   3. The node has left service discovery, and the value is kept for a day. The range of one
      #      hour bridges an outage of Prometheus.
      # A Service's address is withdrawn with its Service. So of the nodes that know such an address,
      # only the last holder counts, until it withdraws the address or another node takes over. The
      # lines that name `netdrift_floating_withdrawn` see to that.
      - record: instance:netdrift_floating_declared:timestamp_seconds
        expr: |2
            max by (job, instance, floating, address, site) (
                timestamp(netdrift_floating_held)
              unless on (job, instance, address)
                (netdrift_floating_withdrawn and on (job, instance, address) netdrift_floating_held{floating=~"[0-9.]+|.*:.*"} == 0)
            )
          or
              0 * (instance:netdrift_floating_declared:timestamp_seconds{floating=~"[0-9.]+|.*:.*"} > 0)
            and on (floating, address, site)
              (netdrift_floating_withdrawn and on (job, instance, address) netdrift_floating_held{floating=~"[0-9.]+|.*:.*"} == 1)
          or
              instance:netdrift_floating_declared:timestamp_seconds{floating=~"[0-9.]+|.*:.*"} > 0
            and on (job, instance, address)
              netdrift_floating_withdrawn == 0
          or
            (instance:netdrift_floating_declared:timestamp_seconds > 0)
              * on (job, instance) group_left () (1 - max by (job, instance) (up))
          or
            last_over_time(instance:netdrift_floating_declared:timestamp_seconds[1h]) > time() - 86400

      # A node learns that an address floats only when it sees it move. One that has held it all along
      # lists it as an ordinary address, and is found here. Behind a load balancer, servers keep the
      # address for good on the links that are left out. A node that says it cannot use the address is believed.
      - record: instance:netdrift_floating_seen:info
        expr: |2
            label_replace(
              max by (instance, device, floating, site) (
                  label_replace(netdrift_address_info{device!~"lo|dummy.*|tunl.*|kube-.*"}, "floating", "$1", "address", "([^/]*)/.*")
                and on (floating, site)
                  instance:netdrift_floating_declared:timestamp_seconds{floating=~"[0-9.]+|.*:.*"} > 0
              ),
              "address", "$1", "floating", "(.*)"
            )
          and on (floating, address, site)
            instance:netdrift_floating_declared:timestamp_seconds{floating=~"[0-9.]+|.*:.*"} > 0
          unless on (instance, address, site)
            netdrift_floating_held == 0

      # Nodes are not scraped at the same instant, so a failover can look like no holder, or
      # like two, for one scrape interval. `for` is longer than that for intervals up to a minute.
      - alert: NetdriftFloatingNoHolder
        expr: |2
            count by (floating, address, site) (instance:netdrift_floating_declared:timestamp_seconds > 0)
          unless on (floating, address, site)
            netdrift_floating_held == 1
          unless on (address, site)
            instance:netdrift_floating_seen:info
        for: 90s
        labels:
          severity: critical
        annotations:
          summary: No visible node holds a floating address.
          description: >-
            Clients cannot reach {{ $labels.floating }}: none of the nodes that know it as floating is seen to hold it.
            Run `netdrift log --since 1h` on the node that held it last.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftfloatingnoholder'

      # The inner aggregation keeps a node that two jobs scrape from counting twice. Once the alert
      # fires, a holder counts for two minutes after its last scrape, which outlasts a restart.
      # One holder is allowed. A learnt address may have one for each MAC that its holders see for the
      # same gateway, since each of those MACs is in another network. GLBP's MACs prove nothing, because
      # one such gateway hands out several.
      - alert: NetdriftFloatingMultipleHolders
        expr: |
          sum by (floating, address, site) (
            max by (floating, address, site, instance) (
                netdrift_floating_held{mode="exclusive"}
              or
                last_over_time(netdrift_floating_held{mode="exclusive"}[2m])
                  and on (floating, address, site) ALERTS{alertname="NetdriftFloatingMultipleHolders", alertstate="firing"}
              or
                instance:netdrift_floating_seen:info
                  and on (floating, address, site) netdrift_floating_held{mode="exclusive", floating=~"[0-9.]+|.*:.*"}
            )
          ) > on (floating, address, site) (
              max by (floating, address, site) (
                count by (floating, address, site, gateway) (
                  group by (floating, address, site, gateway, mac) (
                      instance:netdrift_floating_seen:info
                    * on (instance, device, site) group_left (gateway, mac)
                      topk by (instance, device, site) (1, netdrift_gateway_info{mac!~"00:07:b4:.*"})
                  )
                )
              )
            or
              group by (floating, address, site) (instance:netdrift_floating_declared:timestamp_seconds > 0)
          )
        for: 90s
        labels:
          severity: critical
        annotations:
          summary: Several nodes hold an exclusive floating address.
          description: >-
            {{ $labels.floating }} is held by {{ $value }} nodes:
            {{- range $i, $h := printf "group by (instance) ({__name__=~'netdrift_floating_held|instance:netdrift_floating_seen:info',floating=%q,address=%q,site=%q} == 1)" $labels.floating $labels.address $labels.site | query | sortByLabel "instance" }}
            {{- if lt $i 5 }}{{ if $i }},{{ end }} {{ $h.Labels.instance }}{{ end }}{{ end }}.
            Its clients can reach any of them. Run `netdrift log --since 1h` on each.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftfloatingmultipleholders'

      # A move is two changes: one node lets go and another takes over.
      - alert: NetdriftFloatingMoving
        expr: |
          sum by (floating, address, site) (
            max by (floating, address, site, instance) (changes(netdrift_floating_held{mode="exclusive"}[15m]))
          ) / 2 >= 4
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A floating address keeps moving.
          description: >-
            {{ $labels.floating }} moved four times or more in 15 minutes, and each move can break connections.
            Run `netdrift log --since 15m` on the node that holds it.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftfloatingmoving'

  # A group is the nodes with the same `fleet_group` and `site`. Each part of their shape, such as
  # the links or the routes, is compared by itself.
  - name: netdrift-fleet
    rules:
      # This counts the nodes that have each shape. A group has few shapes, so the rules below work
      # on shapes and not on nodes. The inner aggregation keeps a node that two jobs scrape from
      # counting twice.
      - record: fleet_group_shape:netdrift_shape_nodes:count
        expr: |
          count without (instance) (
            group by (fleet_group, site, instance, shape, links, gateways, routes, sysctl, dns, plugins) (netdrift_shape_info)
          )

      # These six rules repeat each shape's count, once for each part that the shape has.
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: links}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{links!=""}, "fingerprint", "$1", "links", "(.*)")
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: gateways}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{gateways!=""}, "fingerprint", "$1", "gateways", "(.*)")
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: routes}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{routes!=""}, "fingerprint", "$1", "routes", "(.*)")
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: sysctl}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{sysctl!=""}, "fingerprint", "$1", "sysctl", "(.*)")
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: dns}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{dns!=""}, "fingerprint", "$1", "dns", "(.*)")
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        labels: {part: plugins}
        expr: |
          label_replace(fleet_group_shape:netdrift_shape_nodes:count{plugins!=""}, "fingerprint", "$1", "plugins", "(.*)")

      # This does the same for any other part, such as that of a new section, which has no label of
      # its own in `netdrift_shape_info`.
      - record: fleet_group_shape_part:netdrift_shape_nodes:count
        expr: |
          count without (instance) (
            group by (fleet_group, site, instance, shape, part, fingerprint) (
                netdrift_shape_part_info{part!~"links|gateways|routes|sysctl|dns|plugins"}
              * ignoring (part, fingerprint, shape, links, gateways, routes, sysctl, dns, plugins) group_left (shape)
                netdrift_shape_info
            )
          )

      # This counts the nodes that have each fingerprint of each part.
      - record: fleet_group_part:netdrift_shape_nodes:count
        expr: sum by (fleet_group, site, part, fingerprint) (fleet_group_shape_part:netdrift_shape_nodes:count)

      # A fingerprint has the majority if three quarters of at least four nodes have it.
      - record: fleet_group_part:netdrift_shape_majority:count
        expr: |2
            fleet_group_part:netdrift_shape_nodes:count
          >= on (fleet_group, site, part) group_left
            0.75 * (sum by (fleet_group, site, part) (fleet_group_part:netdrift_shape_nodes:count) >= 4)

      # A node is an outlier if some part has a majority, and the node's fingerprint is another.
      - record: instance:netdrift_shape_outlier:info
        expr: |
          group without (shape, links, gateways, routes, sysctl, dns, plugins) (
              netdrift_shape_info
            and on (fleet_group, site, shape) (
                fleet_group_shape_part:netdrift_shape_nodes:count
              unless on (fleet_group, site, part, fingerprint)
                fleet_group_part:netdrift_shape_majority:count
              and on (fleet_group, site, part)
                fleet_group_part:netdrift_shape_majority:count
            )
          )

      # This picks one node of each group that is no outlier, so that the alert can say what an
      # outlier should look like.
      - record: fleet_group:netdrift_shape_reference:info
        expr: |
          topk by (fleet_group, site) (
            1, netdrift_shape_info unless on (instance) instance:netdrift_shape_outlier:info
          )

      # These are the nodes whose shape has just changed. The rule looks for two shapes in the range,
      # so it also sees a change across a restart.
      - record: instance:netdrift_shape_changed:count
        expr: |
          count by (fleet_group, site, instance) (
            group by (fleet_group, site, instance, shape) (last_over_time(netdrift_shape_info[15m]))
          ) > 1
      - record: fleet_group:netdrift_shape_changed:count
        expr: count by (fleet_group, site) (instance:netdrift_shape_changed:count)

      # These are the nodes at either end of a rollout. They are in a minority that has just gained
      # or lost at least two nodes, which one restless node cannot bring about.
      - record: instance:netdrift_shape_rollout:info
        expr: |
          group by (fleet_group, site, instance) (
              netdrift_shape_info
            and on (fleet_group, site, shape) (
                fleet_group_shape_part:netdrift_shape_nodes:count
              and on (fleet_group, site, part, fingerprint)
                  max_over_time(fleet_group_part:netdrift_shape_nodes:count[15m])
                - min_over_time(fleet_group_part:netdrift_shape_nodes:count[15m]) >= 2
              unless on (fleet_group, site, part, fingerprint)
                fleet_group_part:netdrift_shape_majority:count
            )
          )

      # Once the alert fires, the range bridges the restart of a member that the majority depends on.
      - alert: NetdriftOutlier
        expr: |
          (
              instance:netdrift_shape_outlier:info
            or
              max_over_time(instance:netdrift_shape_outlier:info[150s])
                and on (job, instance) ALERTS{alertname="NetdriftOutlier", alertstate="firing"}
          )
          unless on (fleet_group, site, instance)
            (instance:netdrift_shape_changed:count or instance:netdrift_shape_rollout:info)
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftOutlier", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A node's network differs from that of the rest of its group.
          description: >-
            {{- $node := printf "job=%q,instance=%q" $labels.job $labels.instance }}{{ $parts := "" }}{{ $other := "" }}{{ $reference := "" }}
            {{- $group := printf "{fleet_group=%q,site=%q}" $labels.fleet_group $labels.site }}{{ $majority := print "fleet_group_part:netdrift_shape_majority:count" $group }}
            {{- $labels.instance }} differs from the group {{ $labels.fleet_group }} in
            {{- range printf "netdrift_shape_part_info{%s} unless on (part, fingerprint) %s and on (part) %s or fleet_group:netdrift_shape_reference:info%s" $node $majority $majority $group | query | sortByLabel "part" }}{{ with .Labels }}
            {{- if .part }}{{ if $parts }},{{ end }} {{ .part }}{{ $parts = printf "%s|%s" $parts .part }}
            {{- else }}{{ $other = .instance }}{{ $reference = printf "job=%q,instance=%q" .job .instance }}{{ end }}
            {{- end }}{{ end }}.
            {{- if $other }}
            {{- $own := printf "netdrift_shape_fact_info{%s,part=~%q}" $node $parts }}{{ $theirs := printf "netdrift_shape_fact_info{%s,part=~%q}" $reference $parts }}
            {{- $found := printf "%s unless on (fact) %s or 0 * %s unless on (fact) %s" $own $theirs $theirs $own | query | sortByLabel "fact" }}
            {{- $n := "" }}{{ range $found }}{{ if .Value }}{{ if lt (len $n) 6 }}{{ if $n }};{{ else }} It has:{{ end }} {{ .Labels.fact }}{{ else if eq (len $n) 6 }}; and more{{ end }}{{ $n = print $n "." }}{{ end }}{{ end }}{{ if $n }}.{{ end }}
            {{- $n = "" }}{{ range $found }}{{ if not .Value }}{{ if lt (len $n) 6 }}{{ if $n }};{{ else }} It lacks:{{ end }} {{ .Labels.fact }}{{ else if eq (len $n) 6 }}; and more{{ end }}{{ $n = print $n "." }}{{ end }}{{ end }}{{ if $n }}.{{ end }}
            Compare it with {{ $other }}, by `netdrift diff --shape`.{{ end }}
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftoutlier'

  - name: netdrift-kubernetes
    rules:
      # Prometheus scrapes a pod at its node's InternalIP, so a stale one hides NetdriftKubernetesMismatch. The
      # node still reaches the API server, and kube-state-metrics shows the condition that it writes.
      # A node that is not Ready, or that refuses the scrape, may have left an old condition behind.
      - alert: NetdriftKubernetesCondition
        expr: |2
            instance:netdrift_down:info
          and on (job, instance)
            max_over_time(scrape_duration_seconds[2m]) >= 0.9
          and on (instance)
            label_replace(
                kube_node_status_condition{condition="NetworkDrift", status="true"} == 1
              and on (node)
                kube_node_status_condition{condition="Ready", status="true"} == 1,
              "instance", "$1", "node", "(.*)"
            )
        for: 3m
        labels:
          severity: critical
          wave: *wave
        annotations:
          summary: A node reports a network problem to Kubernetes, and cannot be scraped.
          description: >-
            {{ $labels.instance }} does not answer at its InternalIP, which may be stale.
            Its condition NetworkDrift has the cause. Run `kubectl describe node {{ $labels.instance }}`.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftkubernetescondition'

  - name: netdrift-nomad
    rules:
      - alert: NetdriftNomadRepairFailing
        expr: |2
            sum without (result) (increase(netdrift_nomad_repairs_total{result!="ok"}[30m])) > 0
          and on (job, instance)
            netdrift_findings{source="nomad"} > 0
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftNomadRepairFailing", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netdrift cannot repair Nomad's view of a node.
          description: >-
            {{ if eq $labels.action "load_module" }}Loading the bridge module
            {{- else if eq $labels.action "stop" }}A stop of an allocation{{ else }}A {{ $labels.action }} of Nomad{{ end }}
            on {{ $labels.instance }} failed or was refused.
            Run `netdrift log` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftnomadrepairfailing'

  # NetdriftDown is in this fast group, and comes first, so that it never outlasts the page that
  # inhibits it.
  - name: netdrift-scrapes
    interval: 10s
    rules:
      # A target is netdrift's if it shares its job and port with one where netdrift has answered.
      # That covers a node where it never started, and spares other exporters in the same job.
      - record: instance:netdrift_down:info
        expr: |
          group without (port) (
              label_replace(up == 0, "port", "$1", "instance", "(?:.*:([0-9]+)|.*)")
            and on (job, port)
              last_over_time(job_port:netdrift_targets:count[7d])
          )

      - alert: NetdriftDown
        expr: instance:netdrift_down:info
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape netdrift on a node.
          description: >-
            {{ $labels.instance }} does not answer, so its outages go unreported.
            Run `journalctl -u netdrift` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftdown'

      # This is how long each failed scrape took, of the nodes that have lately answered or that are
      # known to be unreachable. A node that never answered has not been cut off.
      - record: instance:netdrift_failed_scrape:duration_seconds
        expr: |2
            scrape_duration_seconds
          and on (job, instance)
            up == 0
          and on (job, instance)
            (last_over_time(netdrift_build_info[5m]) or ALERTS{alertname="NetdriftUnreachable"})

      # A node whose daemon has stopped refuses the connection at once, while a scrape of a node that
      # is cut off waits for a time-out, or for seconds of ARP. That wait is shorter when other
      # traffic has begun the ARP, so one quick failure neither delays nor resolves the alert.
      - alert: NetdriftUnreachable
        expr: |2
            instance:netdrift_failed_scrape:duration_seconds
          and on (job, instance) (
              max_over_time(instance:netdrift_failed_scrape:duration_seconds[30s]) >= 0.9
            or
              max_over_time(instance:netdrift_failed_scrape:duration_seconds[2m]) >= 0.9
                and on (job, instance) ALERTS{alertname="NetdriftUnreachable", alertstate="firing"}
          )
        for: 50s
        labels:
          severity: critical
          wave: *wave
        annotations:
          summary: A node has dropped off the network.
          description: >-
            {{ $labels.instance }} is cut off or switched off: it has not answered Prometheus for a minute, and does not refuse the connection either.
            Run `netdrift status` on its console.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftunreachable'

  - name: netdrift-daemon
    rules:
      # This counts the targets where netdrift answers.
      - record: job_port:netdrift_targets:count
        expr: |
          count by (job, port) (
            label_replace(netdrift_build_info, "port", "$1", "instance", "(?:.*:([0-9]+)|.*)")
          )

      # A node with alerts is retired once it is no failing target, and has not answered for 15
      # minutes. That time covers a restart during which service discovery drops the node.
      - record: instance:netdrift_retired:info
        expr: |2
            group by (job, instance) (
                ALERTS{alertname=~"Netdrift.+", instance!=""}
              or
                instance:netdrift_change_quoted:timestamp_seconds
              or
                instance:netdrift_finding_quoted:info
            )
          unless on (job, instance)
            (up == 0 or last_over_time(netdrift_build_info[15m]))

      - alert: NetdriftAbsent
        expr: absent(job_port:netdrift_targets:count)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus scrapes no netdrift at all.
          description: >-
            No node's outages are reported: these rules are loaded, but no target has netdrift's metrics.
            Look at the Targets page of Prometheus.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftabsent'

      # The timestamp is compared with its own earlier value and not with time(), so that a node
      # with a wrong clock raises nothing.
      - alert: NetdriftStale
        expr: |2
            netdrift_last_read_timestamp_seconds == netdrift_last_read_timestamp_seconds offset 5m
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftStale", alertstate="firing"})
              unless on (job, instance) (netdrift_build_info or instance:netdrift_retired:info)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: netdrift answers, but has stopped reading the network.
          description: >-
            {{ $labels.instance }} has not read its network for five minutes, so its outages go unreported.
            Run `journalctl -u netdrift` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftstale'

      # This serves the rules below, as `instance:netdrift_recovered:info` serves those of its group.
      - record: instance:netdrift_daemon_recovered:info
        expr: |2
            group by (job, instance) (ALERTS{alertname=~"Netdrift.+", alertstate="firing"})
          and on (job, instance)
            netdrift_build_info
          unless on (job, instance)
            (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)

      - alert: NetdriftEbpfOff
        expr: |2
            max without (problem) (netdrift_problem_info{problem="ebpf"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftEbpfOff", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          hook: filter
          severity: warning
        annotations:
          summary: netdrift runs without eBPF.
          description: >-
            {{ $labels.instance }} still detects drift, but cannot say who caused it.
            Run `netdrift doctor` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftebpfoff'

      - alert: NetdriftCheckFailing
        expr: |2
            max without (problem) (netdrift_problem_info{problem="check"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftCheckFailing", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netdrift cannot make one of its checks.
          description: >-
            The {{ $labels.source }} check fails on {{ $labels.instance }}, so its findings are old.
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftcheckfailing'

      - alert: NetdriftStoreFailing
        expr: |2
            max without (operation) (netdrift_failure_info{operation="store"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftStoreFailing", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netdrift cannot write its state.
          description: >-
            {{ $labels.instance }} cannot save its {{ $labels.file }}, and would lose that at a restart. Is the disk full?
            Run `journalctl -u netdrift` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftstorefailing'

      - alert: NetdriftLimitExceeded
        expr: |2
            max without (problem) (netdrift_problem_info{problem="limit"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftLimitExceeded", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A node is past one of netdrift's limits.
          description: >-
            {{ $labels.instance }} is past the limit on {{ $labels.limit }}, so its report is incomplete.
            Run `netdrift status` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftlimitexceeded'

      - alert: NetdriftConfigReloadFailed
        expr: |2
            max without (operation) (netdrift_failure_info{operation="config_reload"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftConfigReloadFailed", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: netdrift refused its new config.
          description: >-
            {{ $labels.instance }} runs on its previous config, and would not start with the present file.
            Run `netdrift check-config` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftconfigreloadfailed'

      - alert: NetdriftActionFailing
        expr: |2
            max without (operation) (netdrift_failure_info{operation="action"})
          or
            max without (alertname, alertstate) (ALERTS{alertname="NetdriftActionFailing", alertstate="firing"})
              unless on (job, instance) (netdrift_problem_info{problem!="findings"} or netdrift_failure_info)
              unless on (job, instance) (instance:netdrift_daemon_recovered:info or instance:netdrift_retired:info)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An action failed on its last run.
          description: >-
            The action {{ $labels.action }} on {{ $labels.instance }} failed or timed out.
            Run `journalctl -u netdrift` there.
          runbook_url: '{{ or $externalLabels.netdrift_runbook "file:///usr/share/doc/netdrift/alerts.md" }}#netdriftactionfailing'
