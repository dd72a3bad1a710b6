# For nomad.stop_stranded only, on the same token as policy.hcl:
#   nomad acl policy apply netdrift-stop-stranded policy-stop-stranded.hcl
#   nomad acl token create -name netdrift -policy netdrift -policy netdrift-stop-stranded -t '{{.SecretID}}'
#
# Nomad has no narrower rule: it lets the token stop, restart and signal any allocation on any node.
namespace "*" {
  capabilities = ["alloc-lifecycle"]
}
