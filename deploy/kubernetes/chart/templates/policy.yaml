{{- if and (include "netdrift.publishes" .) (ne (toString .Values.admissionPolicy) "false") }}
{{- $name := include "netdrift.name" . }}
# RBAC can give a right only on all Nodes. This narrows each pod's token to the node that it runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: netdrift
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: nodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    - name: isEvent
      expression: request.resource.resource == "events"
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
  validations:
    - message: netdrift may write only about the node that it runs on
      reason: Forbidden
      expression: >-
        variables.isEvent
        ? variables.new.involvedObject.kind == "Node" && variables.new.involvedObject.name in variables.nodes
        : variables.new.metadata.name in variables.nodes
    # Every field is compared, so that one which a later Kubernetes adds is pinned too.
    - message: netdrift may change nothing of a Node but the condition NetworkDrift
      reason: Forbidden
      expression: >-
        variables.isEvent || (
          ["metadata", "spec", "status"].all(part,
            [variables.new[part], variables.old[part]].all(fields, fields.all(field,
              field in ["managedFields", "conditions"] || (
                field in variables.new[part] && field in variables.old[part]
                && variables.new[part][field] == variables.old[part][field]))))
          && variables.new.status.?conditions.orValue([]).filter(c, c.type != "NetworkDrift")
            == variables.old.status.?conditions.orValue([]).filter(c, c.type != "NetworkDrift"))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
