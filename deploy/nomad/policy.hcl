# The least that netdrift needs:
#   nomad acl policy apply netdrift policy.hcl
#   nomad acl token create -name netdrift -policy netdrift -t '{{.SecretID}}'

# The agent's host networks and version.
agent {
  policy = "read"
}

# "read" is enough without publish_meta, reload_command, restart_command and stop_stranded.
node {
  policy = "write"
}

# Without this Nomad lists no allocations, so netdrift fails its check.
namespace "*" {
  capabilities = ["read-job"]
}
